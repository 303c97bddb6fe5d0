"""Lists: text tables that name a file in each row, perhaps with a label and a span of frames."""

import re
from dataclasses import dataclass
from pathlib import Path

from kaadar.errors import DataError
from kaadar.files.formats import opener_for
from kaadar.files.labels import class_name
from kaadar.files.tables import TEXT_SUFFIXES, Row, head_lines, read_lines, split_cells
from kaadar.text import some

# The usual names of each column, the likeliest first, in lower case and without "_" or spaces.
COLUMNS = {
    "path": (
        *("path", "filepath", "imagepath", "filename", "file", "fname"),
        *("image", "img", "imagename", "imageid"),
    ),
    "label": ("label", "labels", "class", "classname", "category", "target", "gesture", "y"),
    "start": ("start", "startframe", "begin", "onset", "from"),
    "stop": ("stop", "stopframe"),
}
# Other ways to close a span, which do not say whether its last frame counts, or in what unit.
_UNCLEAR_STOPS = ("end", "endframe", "offset", "to", "length", "duration")
_FILE_NAME = re.compile(r"\.\w*[A-Za-z]|\.\d{3}\b.*[A-Za-z]|/")


@dataclass(frozen=True)
class Span:
    """Frames `start` up to but not including `stop` show `label`."""

    label: str
    start: int = 0
    stop: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.stop is None


def is_list(path: Path) -> bool:
    return path.suffix.lower() in TEXT_SUFFIXES and _beginning(head_lines(path), path) is not None


def read_list(path: Path, needs_labels: bool = False) -> dict[Path, tuple[Span, ...]]:
    """Each listed file or folder with its spans."""
    try:
        lines = read_lines(path)
    except ValueError as error:
        why = "it is not UTF-8 text; save it as UTF-8" if isinstance(error, UnicodeError) else error
        raise DataError(f"cannot read {path}: {why}") from error
    start, delimiter, header = _beginning(lines, path) or (len(lines), ",", [])
    rows = split_cells(lines[start:], delimiter)
    columns = _columns(header)
    if needs_labels and "label" not in columns:
        raise DataError(f"{path} needs a column of labels, named label; it has {some(header)}")
    unclear = [name for name in header if _plain(name) in _UNCLEAR_STOPS]
    if unclear and "start" in columns and "stop" not in columns:
        raise DataError(
            f"{path} has a column `{unclear[0]}`, which may or may not count its own frame; give "
            "a column `stop` in its place, with the first frame after the span"
        )
    spans: dict[Path, list[Span]] = {}
    for number, cells in rows:
        try:
            row = {name: cells[index] for name, index in columns.items() if index < len(cells)}
            file, span = _row(row, path.parent, "label" in columns)
        except ValueError as error:
            raise DataError(f"{path}, line {number}: {error}") from error
        own = spans.setdefault(file, [])
        if span and span.is_whole and own and own[-1].is_whole and own[-1] != span:
            raise DataError(
                f"{path}, line {number}: all of {file.name} is labelled both {own[-1].label!r} and "
                f"{span.label!r}; to label parts of it, give the columns start and stop"
            )
        own.extend([span] if span else [])
    if not spans:
        raise DataError(f"{path} lists no files")
    return {file: tuple(dict.fromkeys(own)) for file, own in spans.items()}


def _beginning(lines: list[tuple[int, str]], path: Path) -> tuple[int, str, list[str]] | None:
    """Where the rows begin, their delimiter and their header; or None if this is no list."""
    for index, line in enumerate(lines[:100]):
        delimiter = max(",;\t", key=line[1].count) if re.search("[,;\t]", line[1]) else " "
        row: Row = split_cells([line], delimiter)[0]
        cells = row[1]
        if "path" in _columns(cells) and (delimiter != " " or len(_columns(cells)) == len(cells)):
            following = [text for _, text in lines[index + 1 : index + 4]]
            if not following or any(map(_FILE_NAME.search, following)):
                return index + 1, delimiter if len(cells) > 1 else ",", cells
        for header in (["path", "label"], ["label", "path"]):  # a list with no header
            if _is_data_file(dict(zip(header, cells, strict=False)).get("path", ""), path.parent):
                if any(cells[2:]):
                    raise DataError(f"{path} needs a header, such as path,label,start,stop")
                return index, delimiter, header[: len(cells)]
    return None


def _is_data_file(name: str, folder: Path) -> bool:
    file = Path(name)
    return file.suffix[1:2].isalpha() and bool(opener_for(file)) and _find(name, folder).is_file()


def _plain(name: str) -> str:
    return re.sub("[_ ]", "", name.lower())


def _columns(header: list[str]) -> dict[str, int]:
    names = [*map(_plain, header)]
    found = {role: [n for n in usual if n in names] for role, usual in COLUMNS.items()}
    return {role: names.index(matches[0]) for role, matches in found.items() if matches}


def _find(name: str, folder: Path) -> Path:
    """A bare name may also lie in a folder beside the list, if only one has it."""
    file = folder / name.replace("\\", "/")
    if file.is_file() or file.name != name:
        return file
    inside = [each / name for each in folder.iterdir() if (each / name).is_file()]
    return inside[0] if len(inside) == 1 else file


def _row(row: dict[str, str], folder: Path, has_label: bool) -> tuple[Path, Span | None]:
    if not row.get("path"):
        raise ValueError("the path is empty")
    file = _find(row["path"], folder)
    if not file.exists():
        raise ValueError(f"there is no file {file}")
    if not has_label:
        return file, None
    if not row.get("label"):
        raise ValueError("the label is empty")
    start, stop = (_frame_number(row.get(column, "")) for column in ("start", "stop"))
    if stop is not None and stop <= (start or 0):
        raise ValueError(f"stop ({stop}) must come after start ({start or 0})")
    if (start or stop) and file.is_dir():
        raise ValueError(f"start and stop count the frames of a file, but {file} is a folder")
    return file, Span(class_name(row["label"]), start or 0, stop)


def _frame_number(cell: str) -> int | None:
    # Spreadsheets and pandas write 16.0 for 16 in a column that has gaps.
    if re.fullmatch(r"\d+([.,]\d\d?|([.,]\d+)?[eE]\+?\d\d?)?", cell):
        number = float(cell.replace(",", "."))
        if number.is_integer():
            return int(number)
    if cell:
        raise ValueError(f"start and stop count frames, so {cell!r} must be a whole number")
    return None
