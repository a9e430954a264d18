"""The task of choosing between two people: its readers, wording, examples and replies."""
