"""The `rrs` command as it runs where torch is not installed."""

import sys
from importlib.machinery import PathFinder

from rrs_program.cli import main


class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "torch" else super().find_spec(name, path, target)


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
    main()
