"""Keeps finished runs in MLflow, and work under way in `.bt/`."""
