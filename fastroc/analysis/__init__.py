"""From a surveyed log to its results: which passes the metrics need, and the statistics of what those return."""
