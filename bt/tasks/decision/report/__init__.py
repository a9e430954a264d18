"""The sentences and tables that report on decisions."""
