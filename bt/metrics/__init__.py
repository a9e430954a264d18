"""Pure functions of the predictions table. Rates are percentages."""
