"""Text tables, as spreadsheets and people save them."""

import csv
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from kaadar.model.frames import Array

Row = tuple[int, list[str]]  # a line's number and its cells

_NUMBER = re.compile(r"[-+(]?(\d|[.,]\d|nan$|inf(inity)?$)[-+\d.,eij)]*$", re.IGNORECASE)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that hold something."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t,;"')]


def split_cells(lines: list[tuple[int, str]], delimiter: str) -> list[Row]:
    rows = []
    for number, line in lines:
        line = line.strip() if delimiter == " " else line
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        rows.append((number, [cell.strip("\0").strip() for cell in cells]))
    return rows


def open_text(path: Path, resources: ExitStack) -> dict[str, Array]:
    lines = [line for line in read_lines(path) if not re.match(r"\s*#(\s|$)", line[1])]
    if not lines:
        raise ValueError("it is empty")
    delimiter = _delimiter(lines[-1][1])
    rows = split_cells(lines, delimiter)
    for _, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    heading: list[str] = []
    while rows and _is_heading(rows[0][1], rows[-1][1]):
        heading = rows.pop(0)[1]
    if not rows:
        raise ValueError("it holds no rows of numbers")
    if heading[:1] == [""]:  # a nameless first column numbers the rows
        rows = [(number, cells[1:]) for number, cells in rows]
    _check_marks(rows, ",." if delimiter == ";" else ",")
    return {"matrix": _parse(rows)}


def _delimiter(line: str) -> str:
    """A comma comes last, since beside any other delimiter it is a decimal mark."""
    spaced = re.search(r"[^,\s] +[^,\s]", line)
    return ";" if ";" in line else "\t" if "\t" in line.strip() else " " if spaced else ","


def _is_heading(cells: list[str], last_row: list[str]) -> bool:
    """Words, or column numbers as pandas writes them. One bad cell does not make a heading."""
    numbers = [cell for cell in cells if _NUMBER.match(cell)]
    if len(numbers) < len(last_row):
        named = len(cells) - len(numbers) - cells.count("")
        if named and (len(cells) != len(last_row) or 2 * len(numbers) <= len(cells)):
            return True
    counting = [[str(i) for i in range(first, first + len(numbers))] for first in (0, 1)]
    return len(numbers) > 3 and numbers in counting and cells != last_row


def _check_marks(rows: list[Row], marks: str) -> None:
    """Among whole numbers, 1,234 may be either a thousand and more or little over one."""
    grouped = re.compile(rf"-?[1-9]\d{{0,2}}[{marks}]\d{{3}}")
    cells = [cell for _, row in rows for cell in row]
    if all(grouped.fullmatch(cell) or re.fullmatch(r"-?\d{1,3}", cell) for cell in cells):
        doubtful = [(n, cell) for n, row in rows for cell in row if grouped.fullmatch(cell)]
        if 0 < len(doubtful) < len(cells):  # if all are alike, the doubt is only a gain
            raise ValueError(
                "line {} has {!r}, whose mark may be for decimals or for thousands; "
                "save it without thousands separators, or with decimals on every value".format(
                    *doubtful[0]
                )
            )


def _parse(rows: list[Row]) -> Array:
    width = len(rows[-1][1])
    for number, cells in rows:
        if len(cells) != width:
            raise ValueError(f"line {number} has {len(cells)} values, but the last has {width}")
    # MATLAB writes the imaginary unit as i.
    lines = [re.sub(r"(?<=\d)i", "j", ";".join(cells).replace(",", ".")) for _, cells in rows]
    dtype = complex if "j" in lines[-1] else float
    try:
        return np.loadtxt(lines, dtype, delimiter=";", comments=None, ndmin=2)
    except ValueError:
        for number, cells in rows:
            for cell in cells:
                if not _NUMBER.match(cell) or cell.count(",") + cell.count(".") > 1:
                    raise ValueError(
                        f"line {number} has {cell!r}, which is no plain number"
                    ) from None
        raise
