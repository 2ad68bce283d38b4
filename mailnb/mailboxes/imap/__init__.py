"""An account over IMAP, and signing in to it."""
