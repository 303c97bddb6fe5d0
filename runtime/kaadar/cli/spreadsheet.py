"""Results as a CSV file that a spreadsheet opens as it is."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from kaadar.atomic import write_atomically
from kaadar.text import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(heading)
    writer.writerows([_cell(value) for value in row] for row in rows)
    write_atomically(path, text.getvalue().encode("utf-8-sig"))  # Excel needs the mark


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(FORMULA_STARTS) else "") + printable(value)
