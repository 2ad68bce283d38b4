"""Stand-ins for the other side of a protocol, which record what is said and inject faults."""
