"""Start SGLang, or several workers behind its router, and look after the processes."""
