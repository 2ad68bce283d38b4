"""Mail and records that are made up for one kind of test."""
