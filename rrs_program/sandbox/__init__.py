"""Run a model's program with no network and no files, inside limits of time and memory."""
