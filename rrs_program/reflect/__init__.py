"""Strategies: which branches run, when to stop, and which answer wins."""
