"""Runs' replies, packed for the page's browser."""
