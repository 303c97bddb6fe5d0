"""Finding the frames in a file: which array, and along which axis."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kaadar.errors import DataError, KaadarError
from kaadar.files.formats import OPENERS, Stored, opener_for
from kaadar.files.pictures import PAGES
from kaadar.model.card import Intake
from kaadar.model.frames import Array, check_shape, frame_shape
from kaadar.text import dimensions, some

CHUNK_BYTES = 4 * 2**20
MAX_FRAME_VALUES = 2**26
SINGLE = "none"


@dataclass(frozen=True)
class Layout:
    """What the user has said about the files, and what the model tells."""

    arrays: tuple[str, ...] = ()  # several become channels
    frame_axis: str | None = None  # "first", "last" or SINGLE
    frame_shape: tuple[int, ...] | None = None  # of frames stored flat
    window: int | None = None  # not yet known to `inspect`
    model: Intake | None = None  # frames that it cannot take are an error

    def for_model(self, model: Intake) -> "Layout":
        return replace(self, window=model.window, model=model)


@dataclass(frozen=True)
class FrameFile:
    """An open file, seen as `rows` rows, each a frame or a whole clip."""

    arrays: list[Stored]  # rows first
    row_shape: tuple[int, ...]  # of one array: (channels, height, width), after time in a clip
    labels: list[str] | None  # one a row, where the file has its own
    is_picture: bool
    assumed_rows: int  # the length of a first axis that might also have been channels, or 0

    @property
    def rows(self) -> int:
        return self.arrays[0].shape[0]

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        channels, height, width = self.row_shape[-3:]
        return channels * len(self.arrays), height, width

    @property
    def holds_clips(self) -> bool:
        return len(self.row_shape) == 4

    def chunks(self) -> Iterator[tuple[int, Array]]:
        """The rows, a few megabytes at a time, each lot with the number of its first."""
        step = max(CHUNK_BYTES // (math.prod(self.row_shape) * self.arrays[0].dtype.itemsize), 1)
        for first in range(0, self.rows, step):
            parts = [a[first : first + step].reshape(-1, *self.row_shape) for a in self.arrays]
            yield first, parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-3)


@contextmanager
def open_frames(path: Path, layout: Layout) -> Iterator[FrameFile]:
    """Open a file. Whatever goes wrong while it is open is reported with its name."""
    opener = opener_for(path)
    if opener is None:
        known = " ".join(OPENERS)
        raise DataError(
            f"cannot read {path}: its suffix is none of {known} or MSTAR's three digits"
        )
    try:
        with ExitStack() as resources:
            file = _arrange(opener(path, resources), layout, path.suffix.lower() == ".mat")
            if layout.model:
                check_shape(file.frame_shape, layout.model)
            yield file
    except ModuleNotFoundError:
        raise
    except Exception as error:  # each library has its own ways to fail on a corrupt file
        why = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, UnicodeError):
            why = "it is not UTF-8 text; save it as UTF-8"
        elif not isinstance(error, KaadarError | ValueError | PermissionError):
            why = f"it is damaged or of another format ({why})"
        raise DataError(f"cannot read {path}: {why}") from error


def _arrange(named: Mapping[str, Stored], layout: Layout, is_matlab: bool) -> FrameFile:
    if PAGES in named and isinstance(pages := named[PAGES], np.ndarray) and pages.ndim == 4:
        if layout.model and (layout.model.shape[0], pages.shape[1]) == (3, 1):
            pages = pages.repeat(3, axis=1)  # a colour picture that happens to be grey
        return FrameFile([pages], pages.shape[1:], None, True, 0)
    names = _choose(named, layout)
    arrays, labels = [named[name] for name in names], None
    shape = arrays[0].shape
    if any(array.shape != shape for array in arrays):
        raise DataError(f"channels must share one shape, but it has {_listing(named)}")
    if math.prod(shape) == 0:
        raise DataError("it holds no frames")
    if names == ["frames"] and "labels" in named:
        labels = _labels(named["labels"])
    declared = names == ["frames"] and not is_matlab
    axis = layout.frame_axis or (
        "first" if labels else _frame_axis(shape, layout, declared, is_matlab)
    )
    if axis != "first":
        arrays = [np.moveaxis(a[:], -1, 0) if axis == "last" else a[:][None] for a in arrays]
    if labels is not None and len(labels) != arrays[0].shape[0]:
        raise DataError(f"it has {arrays[0].shape[0]} frames but {len(labels)} labels")
    unsure = len(shape) == 3 and axis == "first" and not (declared or layout.frame_axis)
    row_shape = _row_shape(arrays[0].shape[1:], layout, labelled=labels is not None)
    return FrameFile(arrays, row_shape, labels, False, shape[0] if unsure else 0)


def _choose(named: Mapping[str, Stored], layout: Layout) -> list[str]:
    numeric = [name for name, array in named.items() if array.dtype.kind in "uifcb" and array.shape]
    if layout.arrays:
        if missing := [name for name in layout.arrays if name not in numeric]:
            if len(numeric) == 1 and numeric[0] in ("array", "matrix", "magnitude"):
                return numeric  # formats without names may share a folder with those that have them
            raise DataError(f"it has no array of numbers {missing[0]!r}, only {_listing(named)}")
        return list(layout.arrays)
    if "frames" in numeric:
        return ["frames"]
    # Scalars and vectors beside a matrix are its axes, labels or settings.
    matrices = [name for name in numeric if sum(n > 1 for n in named[name].shape) > 1] or numeric
    if not matrices:
        raise DataError(f"it holds no array of numbers, only {_listing(named) or 'nothing'}")
    if len(matrices) > 1:
        raise DataError(f"it has several arrays: {_listing(named)}; choose with --array NAME")
    return matrices


def _frame_axis(shape: tuple[int, ...], layout: Layout, declared: bool, is_matlab: bool) -> str:
    """Frames lie along the first axis. Where a file suggests otherwise, ask."""
    model = layout.model.shape if layout.model else None
    if layout.frame_shape:
        return SINGLE if math.prod(shape) == math.prod(layout.frame_shape) else "first"
    if len(shape) < 3:
        return "first" if model and model[1] == 1 and len(shape) == 2 else SINGLE
    if model and len(shape) == 3 and shape[0] == model[0] > 1 and len(layout.arrays) < 2:
        return SINGLE
    if declared or (model and shape[-2:] == model[1:]):
        return "first"
    square_first = len(shape) == 3 and shape[0] == shape[1] != shape[2]
    if square_first or (shape[-2] != shape[-1] and (is_matlab or shape[-1] <= 4)):
        raise DataError(
            f"its array is {dimensions(shape)}, and it is unclear which axis counts the frames; "
            "say --frame-axis first, last or none (channels come before height and width)"
        )
    return "first"


def _row_shape(shape: tuple[int, ...], layout: Layout, labelled: bool) -> tuple[int, ...]:
    if math.prod(shape) > MAX_FRAME_VALUES:
        raise DataError(f"a frame of {dimensions(shape)} is past the limit of {MAX_FRAME_VALUES}")
    if layout.frame_shape:
        if math.prod(shape) != math.prod(layout.frame_shape):
            raise DataError(
                f"its frames hold {math.prod(shape)} values, which --frame-shape "
                f"{dimensions(layout.frame_shape)} does not"
            )
        shape = layout.frame_shape
    if layout.window != 1 and (len(shape) == 4 or (labelled and layout.window)):
        if len(shape) < 3:
            raise DataError("with a window, each label needs a clip: (clips, time, height, width)")
        return shape[0], *frame_shape(shape[1:])
    if len(shape) == 4:
        raise DataError(f"its rows are clips of {dimensions(shape)}, which need a --window")
    return frame_shape(shape)


def _labels(stored: Stored) -> list[str]:
    if stored.dtype.hasobject:
        raise DataError("its labels are pickled objects; save them as labels.astype(str)")
    values = stored[:].ravel() if stored.shape else np.array([])
    return [label_name(value) for value in values.tolist()]


def label_name(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _listing(named: Mapping[str, Stored]) -> str:
    return some((f"{name} ({dimensions(array.shape)})" for name, array in named.items()), most=20)
