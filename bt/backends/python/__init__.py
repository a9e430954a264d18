"""Asks a Python function of the user's in place of a model."""
