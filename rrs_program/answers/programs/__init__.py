"""Run a generated program against tests, in a sandbox."""
