"""8-bit inference on a CPU.

Torch's own 8-bit operators are slow without VNNI (see `docs/performance.md`). So the products and the attention are two
C files, compiled on first use. Where they cannot run, torch does the same work more slowly.
"""
