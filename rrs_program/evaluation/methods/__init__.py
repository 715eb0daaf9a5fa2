"""The methods that a run compares."""
