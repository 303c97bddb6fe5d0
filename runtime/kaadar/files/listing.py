"""Which files a path stands for, and how they are labelled: by class folders or by a list."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kaadar.errors import DataError
from kaadar.files.formats import opener_for
from kaadar.files.labels import class_name
from kaadar.files.lists import Span, is_list, read_list
from kaadar.files.tables import TEXT_SUFFIXES, is_note
from kaadar.radar import infineon, ti
from kaadar.radar.settings_files import SUFFIXES as SETTINGS_SUFFIXES
from kaadar.text import some

log = logging.getLogger(__name__)

MAX_DEPTH = 32
_STRAY = re.compile(
    r"[.~]|__MACOSX$|@eaDir$|thumbs\.db$|desktop\.ini$|(readme|licen[cs]e)(\.\w+)?$"
    r"|.*_LogFile\.(csv|txt)$",  # TI's recorder leaves one beside each capture
    re.IGNORECASE,
)
_SPLIT = re.compile(
    r"(train|test|val|valid|validation|eval|dev)(ing)?[-_ ]?(set|data)?\d*", re.IGNORECASE
)


@dataclass(frozen=True)
class DataFile:
    path: Path
    spans: tuple[Span, ...] = ()
    session: Path | None = None  # the subfolder of its class that it lies in


def find_files(paths: Iterable[Path], needs_labels: bool = False) -> list[DataFile]:
    """The data files in files, folders and lists, in natural order."""
    files = []
    for path in paths:
        if path.is_dir():
            files += [DataFile(file) for file in _data_files(path)]
        elif not path.exists():
            raise DataError(f"{path} does not exist")
        elif is_list(path):
            for entry, spans in read_list(path, needs_labels).items():
                if entry.is_dir():
                    files += [DataFile(file, spans, entry) for file in _data_files(entry)]
                else:
                    files.append(DataFile(entry, spans))
        else:
            files.append(DataFile(path))
    return _without_continuations(files)


def _without_continuations(files: list[DataFile]) -> list[DataFile]:
    """A capture that is split over files is read whole with its first."""
    words = {file.path for file in files if file.path.suffix.lower() == ".bin"}
    later = {path for path in words if ti.first_part(path) in words - {path}}
    return [file for file in files if file.path not in later]


def every_file(path: Path) -> list[Path]:
    """All that a path may stand for, whether or not it would be read."""
    if path.is_dir():
        return list(_walk(path, ()))
    return [file.path for file in find_files([path])] if is_list(path) else [path]


def find_labelled(data: Path, label: str | None = None, strict: bool = True) -> list[DataFile]:
    """The files of a data set. `label` puts all of them into one class.

    Unless `strict`, a folder that is unlikely to be meant gives a warning and not an error.
    """
    if label is not None and not data.is_dir():
        return [DataFile(file.path, (Span(class_name(label)),)) for file in find_files([data])]
    if not data.is_dir():
        return find_files([data], needs_labels=strict)
    if label is None and (listing := _list_beside_its_files(data)):
        log.info("taking the labels from %s", listing)
        return find_files([listing], needs_labels=strict)
    files = [(file, _place(file, data)) for file in _data_files(data)]
    if label is None and all(len(parts) == 1 for _, parts in files):
        label = data.resolve().name
    if label is None:
        _check_class_folders(data, [parts for _, parts in files], strict)
    else:
        files = [(file, (label, *parts)) for file, parts in files]
    spans = {parts[0]: (Span(class_name(parts[0])),) for _, parts in files}
    return _without_continuations(
        [
            DataFile(file, spans[parts[0]], Path(*parts[:2]) if len(parts) > 2 else None)
            for file, parts in files
            if len(parts) > 1
        ]
    )


def _place(file: Path, data: Path) -> tuple[str, ...]:
    """The names from `data` down to a file. Infineon's recording folder counts as one file."""
    parts = file.parts[len(data.parts) :]
    if not file.parent.name.startswith(infineon.SENSOR_FOLDER):
        return parts
    return parts[:-2] if len(parts) > 3 else (*parts[:-2], file.name)


def _list_beside_its_files(data: Path) -> Path | None:
    """A list is what labels a folder that has no classes of its own to go by."""
    entries = _entries(data)
    if sum(entry.is_dir() for entry in entries) > 1:
        return None
    lists = [Path(entry) for entry in entries if entry.is_file() and is_list(Path(entry))]
    if len(lists) > 1:
        raise DataError(f"{data} holds several lists; give one of {some(map(str, lists))}")
    return lists[0] if lists else None


def _check_class_folders(data: Path, files: list[tuple[str, ...]], strict: bool) -> None:
    """Say what is left out, and catch folders that are something other than classes."""
    inner: dict[str, set[str]] = {parts[0]: set() for parts in files if len(parts) > 1}
    for parts in files:
        if len(parts) > 2:
            inner[parts[0]].add(parts[1])
    if loose := [parts[0] for parts in files if len(parts) == 1]:
        lists = [name for name in loose[:8] if is_list(data / name)]
        hint = f"; for the labels in a list, give {data / lists[0]}" if lists else ""
        log.warning("left out, since they are in no class folder: %s%s", some(loose), hint)
    if empty := [e.name for e in _entries(data) if e.is_dir() and e.name not in inner]:
        log.warning("left out, since they hold no data files: %s", some(empty))
    splits = [name for name in inner if _SPLIT.fullmatch(name)]
    subfolders = next(iter(inner.values()))
    if len(splits) > 1 or (len(splits) == len(inner) and len(subfolders) > 1):
        likeliest = max(splits, key=lambda name: name.lower().startswith("train"))
        cause = (
            f"{data} holds {some(splits)}, which are parts of a data set and not classes; "
            f"did you mean {data / likeliest}? For classes of those names, use a list"
        )
        if strict:
            raise DataError(cause)
        log.warning("%s", cause)
    elif len(inner) > 1 and subfolders and all(own == subfolders for own in inner.values()):
        log.warning(
            "the classes are taken to be %s, but each has the same subfolders (%s). If those are "
            "the classes, put them on top, or give a list with the columns path and label",
            *(some(inner), some(sorted(subfolders))),
        )


def _data_files(folder: Path) -> list[Path]:
    files, notes, others = [], [], []
    for file in _walk(folder, ()):
        if opener_for(file) is None:
            others.append(file.name)
        elif is_note(file) and not (file.parent == folder and is_list(file)):
            notes.append(str(file.relative_to(folder)))
        else:
            files.append(file)
    if words := [file for file in files if file.suffix.lower() == ".bin"]:
        rest = [f for f in files if f.suffix.lower() not in (".bin", ".npz", *TEXT_SUFFIXES)]
        if rest:  # among formed frames, this suffix is more likely something else
            files, others = [f for f in files if f not in words], others + [f.name for f in words]
        else:
            others = [name for name in others if not name.lower().endswith(SETTINGS_SUFFIXES)]
    if not files:
        held = some([*notes, *others])
        raise DataError(f"{folder} holds no data files" + (f", only {held}" if held else ""))
    if notes:
        log.warning("left out, since they hold words and no table of numbers: %s", some(notes))
    if others:
        log.warning("left out, since their suffixes are no data formats: %s", some(others))
    return files


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if len(above) > MAX_DEPTH or folder.resolve() in above:
        raise DataError(f"{folder} links back to itself, or is over {MAX_DEPTH} folders deep")
    entries = _entries(folder)
    # Whatever else Infineon's tools leave beside the frames describes them, or is another sensor's.
    sensors = [folder / e.name for e in entries if e.name.startswith(infineon.SENSOR_FOLDER)]
    frames = (sensor / infineon.FRAMES for sensor in (folder, *sensors))
    if recordings := [each for each in frames if each.exists() and infineon.is_recording(each)]:
        yield from recordings
        return
    for entry in entries:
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
