"""Reading benchmarks and users' own files."""
