"""A transcript as one model reads it: one raw token stream, or chat turns."""
