"""When each account is synced, and by which host."""
