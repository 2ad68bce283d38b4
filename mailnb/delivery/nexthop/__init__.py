"""The ways out: SMTP, LMTP and Maildir."""
