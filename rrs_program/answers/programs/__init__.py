"""Judge a generated program by its tests."""
