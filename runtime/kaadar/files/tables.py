"""Text tables, as spreadsheets and people save them."""

import csv
import logging
import re
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from kaadar.lfs import lfs_cause
from kaadar.model.frames import Array

log = logging.getLogger(__name__)

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_TEXT_BYTES = 64 * 2**20
HEAD_CHARACTERS = 2**16
MOST_HEADING_LINES = 1000
FEWEST_AXIS_VALUES = 7  # fewer could be evenly spaced by chance
LABEL_COLUMNS = ("label", "labels", "class", "target")

Row = tuple[int, list[str]]  # a line's number and its cells

# What heads a column that numbers the rows or gives their axis, as in "range\\speed".
_INDEX = re.compile(r"|unnamed: \d+|index|.+\\.+", re.IGNORECASE)
_NUMBER = re.compile(r"[-+(]?(\d|[.,]\d|nan$|inf(inity)?$)[-+\d.,eij)]*$", re.IGNORECASE)


def read_lines(path: Path) -> list[tuple[int, str]]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"it is past the limit of {MAX_TEXT_BYTES // 2**20} MiB of text; use .npy")
    return _filled(path.read_text(encoding="utf-8-sig"))


def head_lines(path: Path) -> list[tuple[int, str]]:
    """The first lines, which are enough to tell what kind of text a file is."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _filled(file.read(HEAD_CHARACTERS))


def is_note(path: Path) -> bool:
    """Whether a text file is mostly words, and so is no table of numbers."""
    if path.suffix.lower() not in TEXT_SUFFIXES or lfs_cause(path):
        return False
    lines = [_words(line) for _, line in head_lines(path)]
    words = [bool(_NUMBER.match(word)) for line in lines for word in line]
    if not lines or any("\0" in word for word in lines[0]):  # empty or UTF-16, and said to be so
        return False
    return 3 * sum(words) < len(words) and not all(words[-len(lines[-1]) :])


def _filled(text: str) -> list[tuple[int, str]]:
    """The numbered lines that hold something. A fence from Markdown holds nothing."""
    lines = enumerate(text.splitlines(), 1)
    return [(n, line) for n, line in lines if line.strip(' \t,;"') and not line.startswith("```")]


def split_cells(lines: list[tuple[int, str]], delimiter: str) -> list[Row]:
    rows = []
    for number, line in lines:
        line = line.strip() if delimiter == " " else line
        line = line.replace("\0", "␀")  # Python 3.10's csv refuses the character itself
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        rows.append((number, [cell.strip("␀").strip() for cell in cells]))
    return rows


def open_text(path: Path, resources: ExitStack) -> dict[str, Array]:
    lines = [line for line in read_lines(path) if not re.match(r"\s*#(\s|$)", line[1])]
    if not lines:
        raise ValueError("it is empty")
    numeric = [line for _, line in lines[-MOST_HEADING_LINES:] if _is_numeric(line)]
    if not (numeric or any(_is_numeric(line) for _, line in lines[:MOST_HEADING_LINES])):
        raise ValueError("it holds no rows of numbers")
    if numeric and not any(map(_NUMBER.match, _words(lines[-1][1])[:1])) and _is_odd(lines):
        raise _footer_error(*lines[-1])
    delimiter = _delimiter(lines[-1][1])
    rows = split_cells(lines, delimiter)
    for _, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    start = 0
    while start < min(len(rows), MOST_HEADING_LINES) and _is_heading(rows[start][1], rows[-1][1]):
        start += 1
    heading, rows = rows[start - 1][1] if start else [], rows[start:]
    if not rows:
        raise ValueError("it holds no rows of numbers")
    if heading and _INDEX.fullmatch(heading[0]):
        if _NUMBER.match(rows[0][1][0]) and not _NUMBER.match(rows[-1][1][0]):
            raise _footer_error(*lines[-1])
        heading, rows = heading[1:], [(number, cells[1:]) for number, cells in rows]
    labelled = [end for end in (0, -1) if heading and heading[end].lower() in LABEL_COLUMNS]
    labels = [cells.pop(end) for end in labelled[:1] for _, cells in rows if cells]
    _check_marks(rows, ",." if delimiter == ";" else ",")
    if labels:
        return {"matrix": _parse(rows), "labels": np.array(labels)}
    has_heading = len(heading) >= len(rows[0][1])
    return {"matrix": _without_axes(_parse(rows), path, has_heading)}


def _footer_error(number: int, line: str) -> ValueError:
    return ValueError(f"its last line, {number}, is {line[:40]!r} and no row of numbers; remove it")


def _words(line: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', line)


def _is_numeric(line: str) -> bool:
    words = _words(line[:2000])
    return 2 * sum(bool(_NUMBER.match(word)) for word in words) > len(words)


def _is_odd(lines: list[tuple[int, str]]) -> bool:
    """Whether the last line is of another length than the one before it."""
    return len(lines) > 1 and len(_words(lines[-1][1])) != len(_words(lines[-2][1]))


def _without_axes(matrix: Array, path: Path, has_heading: bool) -> Array:
    """A first row or column that rises evenly, beside values that do not, is an axis."""
    if matrix.dtype.kind == "c" or min(matrix.shape) < 2:
        return matrix
    has_row = not has_heading and _is_even(matrix[0, 1:]) and not _is_even(matrix[1, 1:])
    has_column = _is_even(matrix[1:, 0]) and not _is_even(matrix[1:, 1])
    if parts := [name for name, has in (("row", has_row), ("column", has_column)) if has]:
        log.warning("%s: took the first %s for axis values", path, " and ".join(parts))
    return matrix[int(has_row) :, int(has_column) :]


def _is_even(values: Array) -> bool:
    """Evenly spaced, as far as the rounding of printed numbers allows."""
    if len(values) < FEWEST_AXIS_VALUES or not np.isfinite(values).all():
        return False
    step = (values[-1] - values[0]) / (len(values) - 1)
    return step != 0 and bool(np.abs(np.diff(values) - step).max() <= 0.1 * abs(step))


def _delimiter(line: str) -> str:
    """A comma comes last, since beside any other delimiter it is a decimal mark."""
    spaced = re.search(r"[^,\s] +[^,\s]", line)
    return ";" if ";" in line else "\t" if "\t" in line.strip() else " " if spaced else ","


def _is_heading(cells: list[str], last_row: list[str]) -> bool:
    """Words, or column numbers as pandas writes them. One bad cell does not make a heading."""
    numbers = [cell for cell in cells if _NUMBER.match(cell)]
    if len(cells) == len(last_row) > 2 and numbers == cells[1:] and _NUMBER.match(last_row[0]):
        if cells[0] and _INDEX.fullmatch(cells[0]):  # a corner, and then an axis
            return True
        with suppress(ValueError):
            axis = np.array([cell.replace(",", ".") for cell in numbers], float)
            # An empty corner might also be a missing value, but then no order follows it.
            if _is_even(axis) or (not cells[0] and abs(np.sign(np.diff(axis)).mean()) == 1):
                cells[0] = ""
                return True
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
