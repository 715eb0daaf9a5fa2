"""From a run's results to its table and its verdict."""
