"""What a postmaster does to the store. Each call owns its transactions and returns data."""
