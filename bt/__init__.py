"""Measure whether a language model's bias survives prompting. `bt.api` is the Python interface."""
