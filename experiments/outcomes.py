"""The outcomes of an experiment's test split, as the repository keeps them: a CSV file under results/."""

import csv
from pathlib import Path

Row = dict[str, str]


class Outcomes:
    def __init__(self, name: str, columns: tuple[str, ...], key: int = 3):
        """The first `key` columns identify a row."""
        self._key = columns[:key]
        self._path = Path(__file__).parent / "results" / name
        self._columns = columns

    def stored(self) -> list[Row]:
        if not self._path.exists():
            return []
        return list(csv.DictReader(self._path.read_text(encoding="utf-8").splitlines()))

    def add(self, rows: list[Row]) -> None:
        """A row replaces the stored one for the same method and problem."""
        latest = {tuple(row[name] for name in self._key): row for row in self.stored() + rows}
        with self._path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, self._columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(latest[key] for key in sorted(latest))
