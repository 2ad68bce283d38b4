"""What changed in an account. `reading` asks the mailbox; the rest decide, and do no I/O."""
