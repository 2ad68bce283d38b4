"""`mailnb setup`: reads the machine, plans edits, applies them, and can take them back."""
