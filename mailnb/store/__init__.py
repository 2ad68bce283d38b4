"""Counts, ledger and folder state, in SQLite or PostgreSQL behind one protocol."""
