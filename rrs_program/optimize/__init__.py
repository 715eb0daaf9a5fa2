"""Compile the wording with DSPy's optimisers."""
