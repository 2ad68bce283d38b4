"""The tables, and the portable SQL that reads and writes each."""
