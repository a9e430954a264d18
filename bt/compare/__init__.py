"""Stored runs set against each other and against thresholds, with the results as data."""
