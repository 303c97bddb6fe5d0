"""Finding the frames in a file: which array holds them, which their labels, and how they lie."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from kaadar.errors import DataError, FrameError, KaadarError, SceneError
from kaadar.files.axes import Arranged, fit_axes, infer_axes, plain_axes
from kaadar.files.captures import RECORDED_RATE, Capture, as_wanted, find_captures, from_array
from kaadar.files.formats import OPENERS, opener_for
from kaadar.files.labels import find_label_array, label_array_beside, label_names, read_labels
from kaadar.files.pictures import PAGES
from kaadar.files.stored import (
    Cells,
    Stored,
    as_complex_if_records,
    check_frame_size,
    with_parts_joined,
)
from kaadar.lfs import lfs_cause
from kaadar.model.card import ANY_SHAPE, Intake
from kaadar.model.frames import Array, check_shape
from kaadar.radar.description import FrontEnd, Radar
from kaadar.radar.settings_files import SUFFIXES as SETTINGS_SUFFIXES
from kaadar.text import dimensions, some

log = logging.getLogger(__name__)

CHUNK_BYTES = 4 * 2**20
NAMELESS = ("array", "matrix", "magnitude")  # what formats without names call their one array
MOST_SIDE_COLUMNS = 8  # of a table that only says something about each frame


@dataclass(frozen=True)
class Layout:
    """What the user has said about the files, and what the model tells."""

    arrays: tuple[str, ...] = ()  # several become channels
    frame_axis: str | None = None  # "first", "last" or "none"
    frame_shape: tuple[int, ...] | None = None  # of frames stored flat
    axes: str | None = None  # a letter for each, as in `axes.py`
    label_array: str | None = None
    radar: Radar | None = None  # of raw frames that do not describe themselves
    rate: float | None = None  # frames a second
    window: int | None = None  # not yet known to `inspect`
    model: Intake | None = None  # frames that it cannot take are an error
    front_end: FrontEnd | None = None  # likewise; a new model has it before it has an intake

    def for_model(self, model: Intake) -> "Layout":
        if model.shape == ANY_SHAPE:
            return self
        return replace(self, window=model.window, model=model, front_end=model.front_end)

    def rate_of(self, file: "FrameFile") -> float | None:
        return self.rate or file.stated_rate

    @property
    def takes_arrays_as_they_are(self) -> bool:
        """Whether even a maker's recording is to be read as plain arrays, and not as raw frames."""
        is_said = self.arrays or self.axes or self.frame_axis or self.frame_shape
        return bool(self.model or is_said) and not (self.front_end or self.radar)


@dataclass(frozen=True)
class FrameFile:
    """An open file, or one cell of it, seen as `rows` rows. Each is a frame or a whole clip."""

    arrays: list[Arranged]
    labels: list[str] | None = None  # one a row, where the file has its own
    is_picture: bool = False
    assumed_rows: int = 0  # the length of a first axis that might also have been channels
    contents: str = ""  # of a file with several arrays, for messages
    capture: Capture | None = None  # if the frames are raw
    rate: float | None = None  # as `kaadar record` measured it

    @property
    def stated_rate(self) -> float | None:
        return (self.capture.radar.frame_rate if self.capture else None) or self.rate

    @property
    def rows(self) -> int:
        return self.arrays[0].rows

    @property
    def row_shape(self) -> tuple[int, ...]:
        *time, channels, height, width = self.arrays[0].row_shape
        return *time, channels * len(self.arrays), height, width

    @property
    def holds_clips(self) -> bool:
        return "T" in self.arrays[0].axes

    def chunks(self) -> Iterator[tuple[int, Array]]:
        """The rows, a few megabytes at a time, each lot with the number of its first."""
        row_bytes = math.prod(self.row_shape) * self.arrays[0].stored.dtype.itemsize
        step = max(CHUNK_BYTES // row_bytes, 1)
        for first in range(0, self.rows, step):
            parts = [array.read(first, first + step) for array in self.arrays]
            yield first, parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-3)


@contextmanager
def open_frames(path: Path, layout: Layout) -> Iterator[list[FrameFile]]:
    """Open a file. Whatever goes wrong while it is open is reported with its name."""
    opener = opener_for(path)
    if opener is None:
        known = " ".join(OPENERS)
        is_settings = path.suffix.lower() in SETTINGS_SUFFIXES
        hint = "; a radar's settings go after --radar" if is_settings else ""
        raise DataError(
            f"cannot read {path}: its suffix is none of {known} or MSTAR's three digits{hint}"
        )
    with naming_faults(path), ExitStack() as resources:
        named = opener(path, resources)
        parts = _raw(path, named, layout) or _arrange(named, layout, path.suffix.lower() == ".mat")
        for part in parts:
            _check(part, layout)
        rate = _recorded_rate(named)
        yield [replace(part, rate=rate) for part in parts] if rate else parts


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:  # each library has its own ways to fail on a corrupt file
        why = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, UnicodeError):
            why = "it is not UTF-8 text; save it as UTF-8"
        elif not isinstance(error, KaadarError | ValueError | PermissionError):
            why = f"it is damaged or of another format ({why})"
        raise DataError(f"cannot read {path}: {lfs_cause(path) or why}") from error


def _recorded_rate(named: Mapping[str, Stored]) -> float | None:
    stored = named.get(RECORDED_RATE)
    if stored is None or "frames" not in named or stored.shape or stored.dtype.kind not in "uif":
        return None
    return rate if 0 < (rate := float(stored[()])) < math.inf else None


def _raw(path: Path, named: Mapping[str, Stored], layout: Layout) -> list[FrameFile]:
    """The file's captures, or none if its frames are formed already."""
    is_words = path.suffix.lower() == ".bin"
    wanted = layout.front_end.radar if layout.front_end else None
    if layout.model and not wanted and (is_words or layout.radar):
        raise DataError("it holds a radar's raw frames, but the model was trained on formed ones")
    if layout.takes_arrays_as_they_are and not is_words:
        return []
    captures = find_captures(path, named, layout.radar, wanted)
    if not captures and (radar := layout.radar or wanted):
        named = with_parts_joined({n: as_complex_if_records(each) for n, each in named.items()})
        captures = [from_array(named[choose_arrays(named, layout)[0]], radar)]
    if wanted:
        whose = "the model" if layout.model else "the first capture"
        captures = [as_wanted(each, wanted, whose) for each in captures]
    return [FrameFile([each.arranged], capture=each) for each in captures]


def _check(part: FrameFile, layout: Layout) -> None:
    check_frame_size(part.row_shape)
    if not part.rows:
        raise DataError("it holds no frames")
    if part.holds_clips and layout.window == 1:
        raise DataError(
            f"its rows are clips of {dimensions(part.row_shape)}, which need a --window"
        )
    if layout.model and not part.capture:
        try:
            check_shape(part.row_shape[-3:], layout.model)
        except FrameError as error:
            if isinstance(error, SceneError) or (part.is_picture and part.row_shape[0] == 1):
                raise
            raise DataError(f"{error}; if its axes lie otherwise, name them with --axes") from error
    if part.labels is not None and len(part.labels) != part.rows:
        raise DataError(
            f"it has {part.rows} frames but {len(part.labels)} labels; if its frames lie along "
            "another axis, say so with --axes"
        )


def _arrange(named: Mapping[str, Stored], layout: Layout, is_matlab: bool) -> list[FrameFile]:
    if PAGES in named and isinstance(pages := named[PAGES], np.ndarray) and pages.ndim == 4:
        return [_picture(pages, layout)]
    named = {name: as_complex_if_records(array) for name, array in named.items()}
    if not layout.arrays:
        named = with_parts_joined(named)
    label_array = layout.label_array or find_label_array(named)
    if label_array and label_array not in named:
        raise DataError(f"it has no array {label_array!r} of labels, only {_listing(named)}")
    if label_array in layout.arrays:
        label_array = None
    names = choose_arrays({n: array for n, array in named.items() if n != label_array}, layout)
    arrays = [named[name] for name in names]
    if any(array.shape != arrays[0].shape for array in arrays):
        raise DataError(f"channels must share one shape, but it has {_listing(named)}")
    if math.prod(arrays[0].shape) == 0:
        raise DataError("it holds no frames")
    labels, label_array = None, label_array or label_array_beside(names[0], named)
    if label_array and label_array not in names:
        stored, shape = named[label_array], arrays[0].shape
        is_meant = layout.label_array or (label_array, *names) == ("labels", "frames")
        counts = [n for n in (shape[0], shape[-1]) if n in stored.shape]
        if is_meant or counts:  # otherwise the name is a coincidence
            labels = label_names(read_labels(stored), counts[0] if counts else None)
    if isinstance(cells := arrays[0], Cells) and len(arrays) == 1:
        return _cells(cells, labels, layout)
    file = _frames(arrays, labels, layout, names == ["frames"] and not is_matlab, is_matlab)
    return [replace(file, contents=_listing(named)) if len(named) > 1 else file]


def _picture(pages: Array, layout: Layout) -> FrameFile:
    model, axes = layout.model, "NCHW"
    if model and (model.shape[0], pages.shape[1]) == (3, 1):
        pages = pages.repeat(3, axis=1)  # a colour picture that happens to be grey
    said = layout.axes or ""
    if "Q" in said and pages.shape[1] == 2:
        axes = "NQHW"  # wherever the file keeps its bands
    elif len(pages) == 1 and set(said) == set("NHW"):
        axes = "CNHW"
    if said.find("W") < said.find("H") or _is_upright_profile(pages.shape[2:], layout):
        axes = axes.replace("HW", "WH")
    return FrameFile([Arranged(pages, axes, pages.shape)], is_picture=True)


def _cells(cells: Cells, labels: list[str] | None, layout: Layout) -> list[FrameFile]:
    if labels is not None and len(labels) != len(cells.items):
        raise DataError(f"it has {len(cells.items)} cells but {len(labels)} labels")
    parts = [_frames([item], None, layout, False, True) for item in cells.items]
    if labels is None:
        return parts
    return [replace(part, labels=[n] * part.rows) for part, n in zip(parts, labels, strict=True)]


def _frames(
    arrays: list[Stored], labels: list[str] | None, layout: Layout, declared: bool, is_matlab: bool
) -> FrameFile:
    """A `declared` array is named `frames`, and has them along its first axis."""
    shape, model, is_assumed = arrays[0].shape, layout.model, False
    if layout.frame_shape:
        shape, axes = _unfold(shape, layout, layout.frame_shape)
    elif layout.axes:
        axes = fit_axes(layout.axes, shape)
    elif layout.frame_axis:
        axes = plain_axes(len(shape), layout.frame_axis)
        if axes == "HWN" and shape[-1] == 2:
            log.warning("took a last axis of 2 for two frames; if it is I and Q, say --axes HWQ")
    else:
        if model and len(arrays) > 1:
            model = msgspec.structs.replace(
                model, shape=(model.shape[0] // len(arrays), *model.shape[1:])
            )
        count = len(labels) if labels else None
        axes = infer_axes(shape, model, frames_first=declared, is_matlab=is_matlab, labels=count)
        is_assumed = axes == "NHW" and not (declared or labels)
    if not layout.axes:
        axes = _with_clips(axes, shape, layout, labelled=labels is not None)
        if axes == "HW" and _is_upright_profile(shape, layout):
            axes = "WH"
    arranged = [Arranged(array, axes, shape) for array in arrays]
    return FrameFile(arranged, labels, assumed_rows=shape[0] if is_assumed else 0)


def _is_upright_profile(shape: tuple[int, ...], layout: Layout) -> bool:
    """One column is the same frame as one row, unless the model itself takes a column."""
    return shape[1] == 1 < shape[0] and not (layout.model and layout.model.shape[1] > 1)


def _with_clips(axes: str, shape: tuple[int, ...], layout: Layout, labelled: bool) -> str:
    """With a window, a label is either a clip's, or that of one frame of a recording."""
    if axes != "NCHW" or not labelled or (layout.window or 1) == 1:
        return axes
    has_channels = (
        shape[1] == layout.model.shape[0] if layout.model else shape[1] < (layout.window or 1)
    )
    return axes if has_channels else "NTHW"


def _unfold(
    shape: tuple[int, ...], layout: Layout, frame: tuple[int, ...]
) -> tuple[tuple[int, ...], str]:
    """The shape and the axes of an array of flat frames."""
    own = (layout.axes or "").replace("N", "") or plain_axes(len(frame), "none")
    if len(own) != len(frame):
        raise DataError(f"--axes {layout.axes} does not fit --frame-shape {dimensions(frame)}")
    if sorted(own) == sorted("CHW"[-len(own) :]):  # the shape is the frame's, whatever the order
        frame = tuple(frame["CHW"[-len(own) :].index(letter)] for letter in own)
    values = math.prod(frame)
    is_last = layout.frame_axis == "last" or (layout.axes or "").endswith("N")
    if math.prod(shape) == values:
        return frame, own
    if not is_last and math.prod(shape[1:]) == values:
        return (shape[0], *frame), f"N{own}"
    if layout.frame_axis != "first" and math.prod(shape[:-1]) == values:
        return (*frame, shape[-1]), f"{own}N"
    raise DataError(
        f"its frames hold {math.prod(shape[1:]) if shape[1:] else shape[0]} values, which "
        f"--frame-shape {dimensions(layout.frame_shape or ())} does not"
    )


def choose_arrays(named: Mapping[str, Stored], layout: Layout) -> list[str]:
    numeric = [name for name, array in named.items() if array.dtype.kind in "uifcb" and array.shape]
    if layout.arrays:
        if missing := [name for name in layout.arrays if name not in numeric]:
            if len(numeric) == 1 and numeric[0] in NAMELESS:
                return numeric  # formats without names may share a folder with those that have them
            raise DataError(f"it has no array of numbers {missing[0]!r}, only {_listing(named)}")
        return list(layout.arrays)
    if "frames" in numeric:
        return ["frames"]
    # Scalars, vectors and narrow tables beside a matrix are its axes, times or settings.
    sides = {name: sorted(n for n in array.shape if n > 1) for name, array in named.items()}
    matrices = [name for name in named if len(sides[name]) > 1]
    if any(len(sides[name]) > 2 for name in matrices):
        matrices = [n for n in matrices if len(sides[n]) > 2 or sides[n][0] > MOST_SIDE_COLUMNS]
    matrices = [n for n in matrices if n in numeric or named[n].dtype.names] or numeric
    if len(matrices) > 1:
        raise DataError(f"it has several arrays: {_listing(named)}; choose with --array NAME")
    if not set(matrices) & set(numeric):
        raise DataError(f"it holds no array of numbers, only {_listing(named) or 'nothing'}")
    return matrices


def _listing(named: Mapping[str, Stored]) -> str:
    def described(array: Stored) -> str:
        fields = f" records of {some(array.dtype.names)}" if array.dtype.names else ""
        return dimensions(array.shape) + fields

    return some((f"{name} ({described(array)})" for name, array in named.items()), most=20)
