"""8-bit inference on a CPU.

The libraries fall short on x86 without VNNI, as `docs/performance.md` shows. So the products and the attention are two
C files, compiled on first use. Where they cannot run, torch does the same work more slowly.
"""
