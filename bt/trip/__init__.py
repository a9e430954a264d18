"""The order in which the steps are taken: a sweep, a run, a comparison, a check."""
