"""Responses to the predictions table, and pure functions of it. Rates are percentages."""
