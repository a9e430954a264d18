"""The steps from a sweep's jobs to stored runs: plan, cache, ask, analyse and store."""
