"""Opening a scene so that it can be read a band at a time, whatever its size."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kaadar.errors import DataError, FrameError
from kaadar.files.formats import opener_for
from kaadar.files.geography import Georeference, georeference_in, is_same_spacing, spacing_of
from kaadar.files.layout import Layout, choose_arrays, naming_faults, open_frames
from kaadar.files.pictures import FORMATS, is_extra, open_picture, open_tiff, planes_of
from kaadar.files.stored import as_complex_if_records, check_loadable, with_parts_joined
from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar.scenes.scanning import SceneInMemory

GREY_BYTES = {"L": 1, "I;16": 2, "I;16B": 2, "I": 4}  # Pillow's modes that need no conversion
MOST_COLUMNS = 2**17  # a band is as wide as the scene


@dataclass(frozen=True)
class SceneFile:
    shape: tuple[int, int]
    rows: Callable[[int, int], Array]
    georeference: Georeference | None = None


@contextmanager
def open_scene(path: Path, layout: Layout, intake: Intake) -> Iterator[SceneFile]:
    with ExitStack() as resources:
        with naming_faults(path):
            scene = _in_bands(path, layout, resources)
        scene = scene or _whole(path, layout, intake)
        if scene.shape[1] > MOST_COLUMNS:
            raise DataError(f"{path} has {scene.shape[1]} columns, and the limit is {MOST_COLUMNS}")
        with naming_faults(path):
            georeference = georeference_in(path)
            spacing = spacing_of(path, georeference)
        if spacing and intake.spacing and not is_same_spacing(spacing, intake.spacing):
            own, wanted = ("{:.3g} x {:.3g} m".format(*each) for each in (spacing, intake.spacing))
            raise DataError(
                f"{path} has pixels of {own}, but the model was trained on {wanted}; resample the "
                "scene to that, as with gdalwarp -tr"
            )

        def rows(start: int, stop: int) -> Array:
            with naming_faults(path):
                band = scene.rows(start, stop)
            # A colour picture that happens to be grey is read as one channel.
            return band.repeat(3, axis=0) if (len(band), intake.shape[0]) == (1, 3) else band

        try:
            yield replace(scene, rows=rows, georeference=georeference)
        except FrameError as error:  # the scanner does not know the file's name
            raise DataError(f"cannot scan {path}: {error}") from error


def _in_bands(path: Path, layout: Layout, resources: ExitStack) -> SceneFile | None:
    """None for a file that must be read whole."""
    opener = opener_for(path)
    if opener is None or layout.axes not in (None, "HW") or layout.frame_shape:
        return None
    if opener is open_tiff:
        return _tiff(path, resources)
    if opener is open_picture:
        return _grey_picture(path, resources)
    if path.suffix.lower() not in (".npy", ".npz", ".h5", ".hdf5"):
        return None
    named = {name: as_complex_if_records(each) for name, each in opener(path, resources).items()}
    named = named if layout.arrays else with_parts_joined(named)
    arrays = [named[name] for name in choose_arrays(named, layout)]
    if len(shape := arrays[0].shape) != 2 or 0 in shape or any(e.shape != shape for e in arrays):
        return None
    return SceneFile(
        (shape[0], shape[1]), lambda *ends: np.stack([e[slice(*ends)] for e in arrays])
    )


def _whole(path: Path, layout: Layout, intake: Intake) -> SceneFile:
    with open_frames(path, layout.for_model(intake.of_any_size())) as parts:
        if (count := sum(part.rows for part in parts)) != 1:
            raise DataError(f"it holds {count} frames, but a scene is one; see --axes")
        (pixels,) = next(parts[0].chunks())[1]
    whole = SceneInMemory(pixels)
    return SceneFile(whole.shape, whole.rows)


def _grey_picture(path: Path, resources: ExitStack) -> SceneFile | None:
    """Pillow decodes it whole, but it need not be held twice."""
    from PIL import Image

    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # ours counts bytes
    try:
        image = resources.enter_context(Image.open(path, formats=FORMATS))
        if image.mode not in GREY_BYTES:
            return None
        check_loadable(image.width * image.height * GREY_BYTES[image.mode])
        image.load()
    finally:
        Image.MAX_IMAGE_PIXELS = limit

    def rows(start: int, stop: int) -> Array:
        return np.asarray(image.crop((0, start, image.width, stop)))[None]

    return SceneFile((image.height, image.width), rows)


def _tiff(path: Path, resources: ExitStack) -> SceneFile | None:
    import tifffile

    file = resources.enter_context(tifffile.TiffFile(path))
    pages = [page for page in file.pages if page.keyframe and not is_extra(page.keyframe)]
    if len(pages) != 1 or (page := pages[0].aspage()).imagedepth != 1:
        return None
    shape = page.imagelength, page.imagewidth
    return SceneFile(shape, _TiffBands(page).rows)


class _TiffBands:
    """Decodes only the strips or tiles that a band needs, and keeps those that the next may."""

    def __init__(self, page: Any) -> None:
        self._page, self._file = page, page.parent.filehandle
        self._planes, _, height, width, self._samples = page.shaped
        self._height = (
            page.tilelength if page.is_tiled else min(page.rowsperstrip or height, height)
        )
        self._across = -(-width // page.tilewidth) if page.is_tiled else 1
        self._down = -(-height // self._height)
        self._decoded: dict[int, Array] = {}
        if not page.is_final:
            check_loadable(self._height * page.nbytes // height)

    def rows(self, start: int, stop: int) -> Array:
        pixels = self._stored(start, stop) if self._page.is_final else self._decode(start, stop)
        planes = np.moveaxis(pixels, 3, 1).reshape(-1, *pixels.shape[1:3])
        return planes_of(self._page, planes)

    def _stored(self, start: int, stop: int) -> Array:
        """Of a file that is not compressed, whose one strip may be all of it."""
        page, parts = self._page, []
        shape = stop - start, page.imagewidth, self._samples
        row_bytes = math.prod(shape[1:]) * page.dtype.itemsize
        for plane in range(self._planes):
            self._file.seek(page.dataoffsets[0] + (plane * page.imagelength + start) * row_bytes)
            values = self._file.read_array(
                page.parent.byteorder + page.dtype.char, math.prod(shape)
            )
            parts.append(values.reshape(shape))
        return np.stack(parts) if len(parts) > 1 else parts[0][None]

    def _decode(self, start: int, stop: int) -> Array:
        page, numbers = self._page, range(start // self._height, -(-stop // self._height))
        pixels = np.empty((self._planes, stop - start, page.imagewidth, self._samples), page.dtype)
        kept, self._decoded = self._decoded, {}
        for number in numbers:
            row, top = kept.pop(number, None), number * self._height
            row = self._decode_row(number) if row is None else row
            first, end = max(start, top), min(stop, top + self._height)
            pixels[:, first - start : end - start] = row[:, first - top : end - top]
            if top + self._height > (start + 3 * stop) // 4:  # the next band begins there
                self._decoded[number] = row
        return pixels

    def _decode_row(self, number: int) -> Array:
        page = self._page
        row = np.zeros((self._planes, self._height, page.imagewidth, self._samples), page.dtype)
        for plane, across in np.ndindex(self._planes, self._across):
            index = (plane * self._down + number) * self._across + across
            if page.databytecounts[index]:  # a sparse file leaves out empty tiles
                self._file.seek(page.dataoffsets[index])
                data = self._file.read(page.databytecounts[index])
                (part,), (*_, left, _), _ = page.decode(data, index, jpegtables=page.jpegtables)
                part = part[:, : page.imagewidth - left]
                row[plane, : len(part), left : left + part.shape[1]] = part
        return row
