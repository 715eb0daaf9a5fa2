"""A model's chat template, and how it marks its thinking."""
