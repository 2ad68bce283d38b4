"""The processes that score."""
