"""The sentences and tables that report on choosing a person."""
