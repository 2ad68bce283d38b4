"""Private instances of real servers on loopback, for tests and for the scripts in contrib/."""
