"""Asks models behind an OpenAI-compatible endpoint."""
