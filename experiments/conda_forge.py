"""Install a package of conda-forge into a folder of its own, with conda's own library.

python -m experiments.conda_forge 'llama.cpp ==9222 cpu*' FOLDER
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def create(package: str, folder: str) -> None:
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(*sys.argv[1:]))
    os._exit(0)  # A thread of the library may outlive Python's own shutdown, and abort the process.
