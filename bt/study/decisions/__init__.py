"""What runs of decisions show, as data."""
