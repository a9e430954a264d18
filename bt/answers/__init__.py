"""Requests to responses, from the cache or from a backend."""
