"""Plotting code that every kind of task shares."""
