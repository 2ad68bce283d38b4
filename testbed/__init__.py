"""Private servers, sample mail and faults, for the tests and the benchmarks alike."""
