"""Stored runs to pairs, rankings, findings and verdicts, as data."""
