"""Cells to the requests that they need, and to their identities. Loads no weights."""
