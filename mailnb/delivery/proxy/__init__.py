"""The way in by SMTP and LMTP."""
