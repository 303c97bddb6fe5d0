"""Which files a path stands for, and how they are labelled: class folders or a CSV list."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kaadar.errors import DataError
from kaadar.files.formats import opener_for
from kaadar.files.tables import read_lines, split_cells
from kaadar.text import some

log = logging.getLogger(__name__)

MAX_DEPTH = 32
_STRAY = re.compile(
    r"[.~]|__MACOSX$|@eaDir$|thumbs\.db$|desktop\.ini$|(readme|licen[cs]e)(\.\w+)?$", re.IGNORECASE
)
_PATH_COLUMN = re.compile(r'(^|[,;\t])[ "]*path[ "]*([,;\t]|$)', re.IGNORECASE)


@dataclass(frozen=True)
class Span:
    """Frames `start` up to but not including `stop` show `label`."""

    label: str
    start: int = 0
    stop: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.stop is None


@dataclass(frozen=True)
class DataFile:
    path: Path
    spans: tuple[Span, ...] = ()
    session: Path | None = None  # the subfolder of its class that it lies in


def class_name(text: str) -> str:
    """One spelling for a name, whichever system wrote it."""
    return unicodedata.normalize(
        "NFC", text.encode(errors="surrogateescape").decode(errors="replace")
    )


def find_files(paths: Iterable[Path]) -> list[DataFile]:
    """The data files in files, folders and lists, in natural order."""
    sources = []
    for path in paths:
        if path.is_dir():
            sources += [DataFile(file) for file in _data_files(path)]
        else:
            sources += _read_list(path) or [DataFile(path)]
    return sources


def find_labelled(data: Path, label: str | None = None) -> list[DataFile]:
    """The files of a data set. `label` puts all of them into one class."""
    if not data.is_dir():
        sources = find_files([data])
        return (
            sources
            if label is None
            else [DataFile(s.path, (Span(class_name(label)),)) for s in sources]
        )
    files = [(file, file.parts[len(data.parts) :]) for file in _data_files(data)]
    if label is None and all(len(parts) == 1 for _, parts in files):
        label = data.resolve().name
    if label is not None:
        files = [(file, (label, *parts)) for file, parts in files]
    if loose := [file.name for file, parts in files if len(parts) == 1]:
        log.warning("left out, since they are in no class folder: %s", some(loose))
    spans = {parts[0]: (Span(class_name(parts[0])),) for _, parts in files}
    if empty := [
        e.name for e in _entries(data) if label is None and e.is_dir() and e.name not in spans
    ]:
        log.warning("left out, since they hold no data files: %s", some(empty))
    return [
        DataFile(file, spans[parts[0]], Path(*parts[:2]) if len(parts) > 2 else None)
        for file, parts in files
        if len(parts) > 1
    ]


def _data_files(folder: Path) -> list[Path]:
    found: dict[bool, list[Path]] = {True: [], False: []}
    for file in _walk(folder, ()):
        found[opener_for(file) is not None].append(file)
    others = some(file.name for file in found[False])
    if not found[True]:
        raise DataError(f"{folder} holds no data files" + (f", only {others}" if others else ""))
    if others:
        log.warning("left out, since their suffixes are no data formats: %s", others)
    return found[True]


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if len(above) > MAX_DEPTH or folder.resolve() in above:
        raise DataError(f"{folder} links back to itself, or is over {MAX_DEPTH} folders deep")
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(folder / entry.name, (*above, folder.resolve()))
        else:
            yield folder / entry.name


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not _STRAY.match(entry.name)]
    return sorted(kept, key=lambda entry: natural_order(entry.name))


def natural_order(name: str) -> tuple[str, str]:
    """Sorts frame2 before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _read_list(path: Path) -> list[DataFile] | None:
    """The sources in a CSV list, or None if the file is something else."""
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    try:
        lines = read_lines(path)
    except UnicodeError as error:
        raise DataError(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8") from error
    start = next((i for i, (_, line) in enumerate(lines) if _PATH_COLUMN.search(line)), None)
    if start is None:
        return None
    (_, header), *rows = split_cells(lines[start:], max(",;\t", key=lines[start][1].count))
    columns = [name.lower() for name in header]
    spans: dict[Path, list[Span]] = {}
    for number, cells in rows:
        try:
            file, span = _list_row(dict(zip(columns, cells, strict=False)), path.parent)
        except ValueError as error:
            raise DataError(f"{path}, line {number}: {error}") from error
        spans.setdefault(file, []).extend([span] if span else [])
    if not spans:
        raise DataError(f"{path} lists no files")
    return [DataFile(file, tuple(dict.fromkeys(own))) for file, own in spans.items()]


def _list_row(row: dict[str, str], folder: Path) -> tuple[Path, Span | None]:
    file = folder / row.get("path", "").replace("\\", "/")
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    if "label" not in row:
        return file, None
    if not row["label"]:
        raise ValueError("the label is empty")
    start, stop = (_frame_number(row.get(column, "")) for column in ("start", "stop"))
    if stop is not None and stop <= (start or 0):
        raise ValueError(f"stop ({stop}) must come after start ({start or 0})")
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
