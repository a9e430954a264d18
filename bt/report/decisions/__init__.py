"""The tables and figures of decisions."""
