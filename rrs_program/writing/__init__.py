"""A phase as a predictor: its cue, its budget, its requests and its forced answer."""
