"""Keep one team of OpenMP workers at a time.

Each thread that runs torch gets workers of its own. Once they outnumber the cores, even asleep, GNU's runtime makes
them all sleep between operators, where they would else spin. A step has hundreds of operators, and waking the workers
for each can halve its speed.
"""

import ctypes
import sys

import torch

_SOFT = 1  # omp_pause_soft
_pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None) if sys.platform == "linux" else None


def dismiss_workers() -> None:
    """End the calling thread's workers. Its next operator starts new ones."""
    if _pause:
        _pause(_SOFT)
