"""Turns a folder of real documents into a sheet with slots, for `bt template`."""
