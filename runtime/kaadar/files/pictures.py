"""Pictures, at their full depth, as (pages, channels, height, width)."""

import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from kaadar.files.stored import SCAN_IT, check_frame_size, check_loadable
from kaadar.model.frames import Array, fill_missing

PAGES = "pages"
GDAL_NODATA = 42113
FORMATS = "JPEG", "PNG", "PPM", "BMP"  # of Pillow's, those that users bring
MOST_CHIP_BYTES = 2**20  # packed or decoded. In more, the time before decoding does not matter


def open_picture(path: Path, resources: ExitStack) -> dict[str, Array]:
    if path.suffix.lower() in (".jpg", ".jpeg") and (chip := _grey_jpeg_chip(path)) is not None:
        return {PAGES: chip}
    planes = np.atleast_3d(_decode(path, resources)).transpose(2, 0, 1)
    return {PAGES: _grey_once(planes[: 3 if len(planes) > 2 else 1])[None]}  # less any alpha


def _grey_jpeg_chip(path: Path) -> Array | None:
    """A flawless one is decoded in half of Pillow's time. Anything else gives None."""
    with open(path, "rb", buffering=0) as file:
        content = file.read(MOST_CHIP_BYTES)
    with suppress(ValueError):
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if colours == "Gray" and height * width <= MOST_CHIP_BYTES:
            return simplejpeg.decode_jpeg(content, "Gray").reshape(1, 1, height, width)
    return None


def _decode(path: Path, resources: ExitStack) -> Array:
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our limit is lower
            image = resources.enter_context(Image.open(path, formats=FORMATS))
    except Image.DecompressionBombError as error:
        raise ValueError(f"it has more pixels than the limit for a frame; {SCAN_IT}") from error
    check_frame_size(image.size[::-1])
    decoder, _, offset, settings = image.tile[0]
    # Pillow would cut 16-bit colour down to 8 bits.
    if image.format == "PNG" and str(settings).endswith(("B;16B", "A;16B")):
        import imagecodecs

        pixels = imagecodecs.png_decode(path.read_bytes())
    elif image.mode == "RGB" and decoder.startswith("ppm") and settings[-1] > 255:  # type: ignore
        data = path.read_bytes()[offset:]
        values = np.frombuffer(data, ">u2") if decoder == "ppm" else np.array(data.split(), "u2")
        pixels = values[: 3 * image.height * image.width].reshape(image.height, image.width, 3)
    else:
        indirect = image.mode in ("P", "PA", "CMYK", "YCbCr")
        pixels = np.asarray(image.convert("RGBA") if indirect else image)
    return pixels


def open_tiff(path: Path, resources: ExitStack) -> dict[str, Array]:
    import tifffile

    file = resources.enter_context(tifffile.TiffFile(path))
    if not file.series:
        raise ValueError("its pages are missing")
    series, first = file.series[0], file.series[0].keyframe
    check_frame_size(first.shape)
    check_loadable(sum(each.nbytes for each in file.series))
    if len(file.series) == 1 and series.ndim > 2 and not series.axes.endswith("S"):
        # A saved array keeps its own axes, even where it was stored as the planes of a picture.
        # So does a plain ImageJ stack, whose planes many writers mark as channels.
        is_stack = series.kind == "imagej" and series.axes == "CYX"
        is_stack &= (file.imagej_metadata or {}).get("mode") != "composite"
        if (is_stack or series.kind == "shaped") and GDAL_NODATA not in first.tags:
            values = series.asarray()
            return {
                "array": fill_missing(values.reshape(-1, 1, *first.shape[-2:])).reshape(
                    values.shape
                )
            }
        if series.kind in ("imagej", "ome"):
            stack, channels = series.asarray(), series.axes.find("C")
            stack = np.moveaxis(stack, channels, -3) if channels >= 0 else stack[..., None, :, :]
            return {PAGES: fill_missing(stack.reshape(-1, *stack.shape[-3:]))}
    pages = [_planes(page) for page in file.pages if page.keyframe and not is_extra(page.keyframe)]
    if len({page.shape for page in pages}) != 1:
        raise ValueError("its pages are missing or differ in shape")
    return {PAGES: fill_missing(np.stack(pages))}


def is_extra(info: Any) -> bool:
    return bool(info.is_reduced or info.is_mask)  # a thumbnail, or which pixels are valid


def _planes(page: Any) -> Array:
    info, pixels = page.keyframe, page.asarray()
    samples = np.moveaxis(pixels, info.axes.index("S"), 0) if "S" in info.axes else pixels[None]
    return planes_of(info, samples)


def planes_of(info: Any, samples: Array) -> Array:
    """The bands of a TIFF page's samples, with NaN where the file says that it has no data."""
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    if info.photometric == PHOTOMETRIC.PALETTE and info.colormap is not None:
        return _grey_once(info.colormap[:, samples[0]])
    planes = samples
    roles = [EXTRASAMPLE.UNSPECIFIED] * (len(planes) - len(info.extrasamples))
    if info.extrasamples:  # alpha is no band
        planes = planes[np.array([*roles, *info.extrasamples]) == EXTRASAMPLE.UNSPECIFIED]
    if GDAL_NODATA in info.tags:
        mark = float(info.tags[GDAL_NODATA].value)
        with np.errstate(over="ignore"):  # the least float32 is usually written with six digits
            missing = (
                np.abs(planes / mark - 1) < 1e-5 if 1e30 < abs(mark) < np.inf else planes == mark
            )
        if missing.any():
            planes = np.where(missing, np.nan, planes.astype(np.result_type(planes, np.float32)))
    if info.photometric == PHOTOMETRIC.MINISWHITE:
        is_whole = samples.dtype.kind in "ub"
        planes = (2**info.bitspersample - 1 if is_whole else np.nanmax(planes)) - planes
    return planes if info.photometric == PHOTOMETRIC.MINISBLACK else _grey_once(planes)


def _grey_once(planes: Array) -> Array:
    """Drop the copies in grey that was saved as colour."""
    return planes[:1] if len(planes) == 3 and (planes == planes[:1]).all() else planes
