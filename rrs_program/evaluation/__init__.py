"""Problems, methods, the runner and its store, and the statistics that compare methods."""
