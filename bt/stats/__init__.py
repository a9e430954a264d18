"""Statistics that know no task: arrays go in, and estimates come out."""
