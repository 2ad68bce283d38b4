"""Where mail lies, and what each folder's mail is taken for."""
