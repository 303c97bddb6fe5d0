"""Which axis of an array is which, said by a letter for each.

N counts frames, or clips; T is time within a clip; C channels; H height; W width; Q is I and Q.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kaadar.errors import DataError, FrameError
from kaadar.files.stored import Stored
from kaadar.model.card import Intake
from kaadar.model.frames import Array, check_shape
from kaadar.text import dimensions

ORDER = "NTCHWQ"
MEANINGS = {
    "NHW": "frames first",
    "HWN": "frames last",
    "CHW": "one frame, channels first",
    "HWC": "one frame, channels last",
    "HWQ": "one frame, I and Q last",
    "NCHW": "frames first, then channels",
    "NHWC": "frames first, channels last",
    "NHWQ": "frames first, I and Q last",
    "CHWN": "channels first, frames last",
    "HWCN": "channels and then frames last",
    "NTCHW": "clips, channels first",
    "NTHWC": "clips, channels last",
}
FEW = 4  # a last axis this short is no likely width


@dataclass(frozen=True)
class Arranged:
    """A stored array, seen as rows of (channels, height, width), after time in a clip."""

    stored: Stored
    axes: str
    shape: tuple[int, ...]  # as stored, but with flat frames unfolded

    @property
    def rows(self) -> int:
        return self.shape[self.axes.index("N")] if "N" in self.axes else 1

    @property
    def row_shape(self) -> tuple[int, ...]:
        return _row_shape(self.axes, self.shape)

    def read(self, first: int, stop: int) -> Array:
        axis, shape = self.axes.find("N"), list(self.shape)
        if axis < 0:
            values = self.stored[:]
        else:
            stored_axis = axis if axis < len(shape) - 1 else len(self.stored.shape) - 1
            shape[axis], rows = -1, slice(first, stop)
            values = self.stored[(slice(None),) * stored_axis + (rows,) if axis else rows]
        values = np.asarray(values).reshape(shape).transpose(_order(self.axes))
        if "Q" in self.axes:
            values = values[..., 0] + 1j * values[..., 1]
        return values.reshape(-1, *self.row_shape)


@lru_cache  # a folder holds thousands of files that lie alike
def _row_shape(axes: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    lengths = dict(zip(axes, shape, strict=True))
    return tuple(lengths.get(letter, 1) for letter in ("TCHW" if "T" in axes else "CHW"))


@lru_cache
def _order(axes: str) -> tuple[int, ...]:
    return tuple(axes.index(letter) for letter in ORDER if letter in axes)


def fit_axes(given: str, shape: tuple[int, ...]) -> str:
    """The user's letters for this array. A first axis that has no letter counts frames."""
    axes = "N" + given if len(shape) == len(given) + 1 and "N" not in given else given
    if len(shape) == len(axes) - 1:
        axes = axes.replace("N", "")  # a file of one frame, among files of several
    if len(axes) != len(shape) or ("Q" in axes and shape[axes.index("Q")] != 2):
        raise DataError(
            f"its array is {dimensions(shape)}, which --axes {given} does not fit: give one letter "
            "for each axis, and Q only for an axis of 2"
        )
    return axes


def plain_axes(ndim: int, frame_axis: str) -> str:
    """The axes of an array whose frames are stored as kaadar takes them."""
    own = ndim - (frame_axis != "none")
    if not 1 <= own <= 4:
        raise DataError(f"a frame has 1 to 3 axes and a clip 4, but its array has {ndim} in all")
    letters = "TCHW"[-own:]
    return {"first": f"N{letters}", "last": f"{letters}N", "none": letters}[frame_axis]


def infer_axes(
    shape: tuple[int, ...],
    model: Intake | None,
    *,
    frames_first: bool,
    is_matlab: bool,
    labels: int | None,
) -> str:
    """Frames come first, and channels before height and width. Where a file suggests otherwise,
    its labels or the model may settle it, and if they do not, the user is asked."""
    if len(shape) < 3:
        if model and min(model.shape[1:]) > 1 and shape.count(math.prod(model.shape)) == 1:
            frame = dimensions(model.shape[model.shape[0] == 1 :])
            raise DataError(
                f"its array is {dimensions(shape)}. If it holds flat frames, say --frame-shape "
                f"{frame}, with --axes WH after MATLAB's (:); if it is one frame, say --axes HW"
            )
        is_table = len(shape) == 2 and min(shape) > 1
        if is_table and (labels or (model and model.shape[1] == 1)):
            count, width = labels or shape[0], model.shape[2] if model else shape[1]
            return "WN" if shape[0] != count == shape[1] or shape[1] != width == shape[0] else "NW"
        return plain_axes(len(shape), "none")
    usual = plain_axes(len(shape), "first")
    if shape[-1] == 1 < shape[-2] and not (model and model.shape[2] == 1):  # as Keras has it
        rest = infer_axes(
            shape[:-1], model, frames_first=frames_first, is_matlab=is_matlab, labels=labels
        )
        return rest.replace("C", "T") + "C"
    options = [
        axes
        for axes in MEANINGS
        if len(axes) == len(shape) and ("Q" not in axes or shape[-1] == 2)
        if not labels or ("N" in axes and shape[axes.index("N")] == labels)
        if not frames_first or axes[0] == "N" or (model and "N" not in axes)
    ]
    sizes = {
        axes: tuple(shape[axes.index(a)] if a in axes else 1 for a in "CHW") for axes in options
    }
    exact = [axes for axes in options if model and sizes[axes] == model.shape]
    options = exact or [axes for axes in options if model and _fits(sizes[axes], model)] or options
    if usual not in options:  # of the unusual ways, one with a few channels beats the others
        few = [axes for axes in options if sizes[axes][0] <= FEW < min(sizes[axes][1:])]
        options = few or options
    if len(options) <= 1:
        return options[0] if options else usual  # whose count of labels is then found wrong
    if usual in options and not _is_doubtful(shape, is_matlab, is_exact=bool(exact)):
        return usual
    choices = "; ".join(f"{axes} for {MEANINGS[axes]}" for axes in options)
    raise DataError(
        f"its array is {dimensions(shape)}, and it is unclear which axis is which. Say --axes "
        f"{choices} (--frame-axis first, last or none also says where the frames are)"
    )


def _fits(frame: tuple[int, ...], model: Intake) -> bool:
    try:
        check_shape(frame, model)
    except FrameError:
        return False
    return True


def _is_doubtful(shape: tuple[int, ...], is_matlab: bool, is_exact: bool) -> bool:
    """Whether the usual order needs a second thought. MATLAB's own habit is to put frames last."""
    height, width, last = shape[-3:]
    if is_exact:
        return is_matlab
    has_square_first = height == width != last and (len(shape) == 3 or last < width)
    is_odd = width != last and (is_matlab or last <= FEW)
    return has_square_first or is_odd or (is_matlab and height == width == last)
