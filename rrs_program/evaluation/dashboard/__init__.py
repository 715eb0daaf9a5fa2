"""A run as MLflow shows it: its figures, its tables and its traces."""
