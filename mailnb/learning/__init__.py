"""Changes a user's ledger and counts together, and keeps the site model up to date."""
