"""Measures the filter on labelled mail: simulation, metrics and report."""
