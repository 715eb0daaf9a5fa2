"""A transcript as one model reads it: by chat turns, or as the very tokens that it saw and wrote."""
