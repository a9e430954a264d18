"""Weights on this machine, through transformers. The only package that imports torch."""
