"""Labels as people store them: names, numbers, padded characters, or one-hot rows."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from kaadar.errors import DataError, SettingError
from kaadar.files.stored import Stored
from kaadar.text import dimensions

USUAL_NAMES = ("labels", "label", "y", "targets", "target")
MOST_LABEL_VALUES = 2**26
MAX_NAME = 60  # characters, each of which may take four of a file name's 255 bytes


def class_name(text: str) -> str:
    """One spelling for a name, whichever system wrote it."""
    return unicodedata.normalize(
        "NFC", text.encode(errors="surrogateescape").decode(errors="replace")
    )


def new_class_name(text: str) -> str:
    """A name that someone has typed. It must do as a folder's name too."""
    name = class_name(text).strip()
    if not (0 < len(name) <= MAX_NAME and name.isprintable()) or re.search(r"^[.~]|[/\\]", name):
        raise SettingError(
            f"a class's name has 1 to {MAX_NAME} visible characters, no slash, and no dot or "
            f"tilde in front; got {text[: MAX_NAME + 1]!r}"
        )
    return name


def label_names(labels: Any, count: int | None = None) -> list[str]:
    """A name for each label. `count`, the number of frames, tells which way a matrix lies."""
    values = np.asarray(labels)
    if sum(length > 1 for length in values.shape) > 1:
        values = _from_one_hot(values.T if values.shape[0] != count == values.shape[-1] else values)
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise DataError(f"label {np.flatnonzero(np.isnan(values))[0]} is NaN, which is no class")
    listed = values.ravel().tolist()
    names = {value: class_name(_name(value)) for value in set(listed)}
    return [names[value] for value in listed]


def find_label_array(named: Mapping[str, Stored]) -> str | None:
    """The array that holds labels by its name. A `y` counts only beside an `x` that is no axis."""
    by_name = {name.lower(): name for name, array in named.items() if array.shape}
    has_samples = "x" in by_name and len(named[by_name["x"]].shape) > 1
    if has_samples and "y" in by_name:
        has_samples = named[by_name["x"]].shape != named[by_name["y"]].shape
    return next(
        (by_name[n] for n in USUAL_NAMES if n in by_name and (n != "y" or has_samples)), None
    )


def label_array_beside(frames: str, named: Mapping[str, Stored]) -> str | None:
    """Labels in the same group or struct as the frames, or a `y_test` beside an `x_test`."""
    *group, own = re.split(r"(?<=[./])", frames.lower())
    partner = re.sub(r"(^|_)x(?=$|_|train|test|val)", r"\1y", own)
    by_name = {name.lower(): name for name in named if name != frames and named[name].shape}
    wanted = (
        "".join(group) + name for name in (partner, *USUAL_NAMES) if name != "y" or own == "x"
    )
    found = (by_name[name] for name in wanted if name in by_name)
    return next((name for name in found if named[name].shape != named[frames].shape), None)


def read_labels(stored: Stored) -> Any:
    if math.prod(stored.shape) > MOST_LABEL_VALUES:
        raise DataError(
            f"its labels are {dimensions(stored.shape)}, which is too many to be labels"
        )
    return stored[:]


def _from_one_hot(matrix: Any) -> Any:
    if matrix.ndim == 2 and matrix.dtype.kind in "US" and np.char.str_len(matrix).max() <= 1:
        return np.array([row[0][:0].join(row) for row in matrix.tolist()])  # MATLAB's characters
    is_binary = matrix.ndim == 2 and matrix.dtype.kind in "uifb" and np.isin(matrix, (0, 1)).all()
    if not (is_binary and (matrix.sum(axis=1) == 1).all()):
        raise DataError(
            f"the labels are {dimensions(matrix.shape)}, but neither one for each frame nor one-hot"
        )
    return matrix.argmax(axis=1)


def _name(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.rstrip(" \0")  # MATLAB and Fortran pad names to one length
