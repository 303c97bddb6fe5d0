"""The one rule that turns users' arrays into a model's frames, wherever they come from."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kaadar.errors import FrameError, SceneError
from kaadar.model.card import ANY_SHAPE, Intake, Scale, sizes_taken
from kaadar.motion.profiles import profiles_of
from kaadar.radar.maps import check_raw, form_maps
from kaadar.text import dimensions

Array = NDArray[Any]
Frames = NDArray[np.float32]

NOT_FINITE = "the frame holds NaN or infinity"
# A value this low is a mark for "no data", such as -9999, since no decibel value ever is.
LEAST_DECIBELS = -900
SCENE_SIDES = 4  # times a model's size: chips come with up to three times their object's


def as_numbers(values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise FrameError("frames given as one array must all have the same shape") from error
    if array.dtype.kind not in "uifcb":
        hint = "; give an array, and not a path" if isinstance(values, str | PathLike) else ""
        raise FrameError(f"frames must hold numbers, got {array.dtype}{hint}")
    return array


def frame_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Channels, height and width of a frame that may leave out the first one or two."""
    if not 1 <= len(shape) <= 3 or 0 in shape:
        raise FrameError(f"a frame has 1 to 3 axes, none empty; got {dimensions(shape)}")
    channels, height, width = (1, 1, *shape)[-3:]
    return channels, height, width


def check_shape(shape: tuple[int, ...], intake: Intake) -> tuple[int, int, int]:
    """Give a frame's full shape, or say how it differs from the model's."""
    given, wanted = frame_shape(shape), intake.shape
    least = (wanted[0], *(intake.least or wanted[1:]))
    is_enough = given[0] == least[0] and given[1] >= least[1] and given[2] >= least[2]
    if given != wanted and not (intake.crop and is_enough):
        raise FrameError(
            f"the frame is {dimensions(given)} (channels x height x width), but the model "
            f"takes {sizes_taken(intake)}"
        )
    if _is_scene(given, intake) and (given[1] > intake.largest[0] or given[2] > intake.largest[1]):
        raise SceneError(
            f"the frame is {dimensions(given[1:])}, which is a whole scene to a model of "
            f"{dimensions(wanted[1:])}; find its objects with `kaadar scan`, `Classifier.scan` or "
            "`send --scan`, or crop it yourself"
        )
    return given


def _is_scene(shape: tuple[int, ...], intake: Intake) -> bool:
    is_large = (
        shape[-2] > SCENE_SIDES * intake.shape[1] and shape[-1] > SCENE_SIDES * intake.shape[2]
    )
    return is_large and intake.window == 1 and not intake.front_end


def check_format(shape: tuple[int, ...], dtype: str, intake: Intake) -> None:
    """Refuse frames that `prepare` could not take."""
    if intake.front_end:
        check_raw(shape, np.dtype(dtype).kind, intake.front_end.radar)
    elif intake.shape == ANY_SHAPE:
        frame_shape(shape)
    else:
        check_shape(shape, intake)


def centre_crop(frames: Array, height: int, width: int, margin: int = 0) -> Array:
    """Cut out the centre, with as much of `margin` around it as there is on both sides."""
    top, left = max(frames.shape[-2] - height, 0) // 2, max(frames.shape[-1] - width, 0) // 2
    rows, columns = min(margin, top), min(margin, left)
    return frames[..., top - rows : top + height + rows, left - columns : left + width + columns]


def centre_pad(frames: Frames, height: int, width: int) -> Frames:
    """Fill (N, channels, ...) frames up to a size with each plane's median: the ground."""
    *leading, rows, columns = frames.shape
    if rows >= height and columns >= width:
        return frames
    middle = rows * columns // 2
    medians = np.partition(frames.reshape(*leading, rows * columns), middle)[..., middle]
    padded = np.empty((*leading, max(rows, height), max(columns, width)), np.float32)
    padded[:] = medians[..., None, None]
    centre_crop(padded, rows, columns)[:] = frames
    return padded


def cut_up_scenes(frames: Array, intake: Intake) -> Array:
    """(N, channels, height, width) frames or, if they are scenes, the tiles that cover them."""
    (*_, rows, columns), (channels, height, width) = frames.shape, intake.shape
    if not _is_scene(frames.shape, intake):
        return frames
    frames = centre_crop(frames, rows - rows % height, columns - columns % width)
    tiles = frames.reshape(-1, channels, rows // height, height, columns // width, width)
    return tiles.transpose(0, 2, 4, 1, 3, 5).reshape(-1, *intake.shape)


def as_float32(frames: Array) -> Frames:
    """Native, C-ordered float32; complex values become their magnitude."""
    if frames.dtype.itemsize <= 4:
        return np.ascontiguousarray(frames, np.float32)
    with np.errstate(over="ignore"):  # too large becomes infinite, which is refused later
        real = np.abs(frames) if frames.dtype.kind == "c" else frames
        return np.ascontiguousarray(real, dtype=np.float32)


def in_scale(frames: Array, scale: Scale) -> Frames:
    """Complex frames as the magnitudes, powers or decibels that a model takes."""
    ready = as_float32(frames)
    if scale not in ("power", "db"):
        return ready
    with np.errstate(divide="ignore", over="ignore"):
        return np.square(ready) if scale == "power" else 20 * np.log10(ready)


def fill_missing(frames: Array) -> Array:
    """Give each NaN in (N, channels, height, width) frames the median of its plane: the ground."""
    if frames.dtype.kind not in "fc" or not (missing := np.isnan(frames)).any():
        return frames
    filled = frames.copy()
    for at in map(tuple, np.argwhere(missing.any(axis=(2, 3)) & ~missing.all(axis=(2, 3)))):
        present = frames[at][~missing[at]]
        filled[at][missing[at]] = np.median(
            np.abs(present) if frames.dtype.kind == "c" else present
        )
    return filled


def floor_silence(frames: Frames) -> Frames:
    """Raise -inf, the decibel value of zero, to the least finite value of its frame."""
    silent = np.isneginf(frames)
    floors = frames.min(axis=(1, 2, 3), keepdims=True, where=~silent, initial=np.inf)
    return np.where(silent, np.nan_to_num(floors, posinf=0), frames)


def prepare(frames: Array, intake: Intake, margin: int = 0) -> tuple[Frames, list[int]]:
    """Turn (N, ...) numbers into (N, *intake.row_shape) float32.

    Also gives the positions of frames that are not finite. These come back as zeros, so that
    they cannot harm the rest of a batch.
    """
    if intake.front_end:
        frames = form_maps(frames, intake.front_end)
    shape = frames.shape[1:]
    if (1, *shape) == intake.shape:
        frames = frames[:, None]
    elif shape != intake.shape:
        frames = frames.reshape(len(frames), *check_shape(shape, intake))
        frames = centre_crop(frames, *intake.shape[1:], margin)
    kind = frames.dtype.kind
    ready = in_scale(frames, intake.scale) if kind == "c" else as_float32(frames)
    if intake.least:
        ready = centre_pad(ready, *intake.shape[1:])
    if intake.profiled:
        ready = floor_silence(ready) if intake.scale == "db" else ready
        ready, kind = profiles_of(ready, intake.scale)[:, None, None], "f"
    if kind in "uib" or np.count_nonzero(np.isfinite(ready)) == ready.size:
        return ready, []
    ready = floor_silence(ready) if intake.scale == "db" and not intake.profiled else ready.copy()
    spoiled = np.flatnonzero(~np.isfinite(ready).all(axis=(1, 2, 3)))
    ready[spoiled] = 0
    return ready, spoiled.tolist()
