"""Pictures, at their full depth, as (pages, channels, height, width)."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from kaadar.model.frames import Array

PAGES = "pages"


def open_picture(path: Path, resources: ExitStack) -> dict[str, Array]:
    from PIL import Image

    image = resources.enter_context(Image.open(path, formats=("JPEG", "PNG", "PPM", "BMP")))
    if image.format == "PNG" and str(image.tile[0][3]).endswith(("B;16B", "A;16B")):
        import imagecodecs  # Pillow would cut 16-bit colour down to 8 bits

        pixels = imagecodecs.png_decode(path.read_bytes())
    else:
        indirect = image.mode in ("P", "PA", "CMYK", "YCbCr")
        pixels = np.asarray(image.convert("RGBA") if indirect else image)
    return {PAGES: _without_decoration(np.atleast_3d(pixels).transpose(2, 0, 1)[None])}


def open_tiff(path: Path, resources: ExitStack) -> dict[str, Array]:
    import tifffile

    pages = []
    for page in resources.enter_context(tifffile.TiffFile(path)).pages:
        info, pixels = page.keyframe, page.asarray()
        if info is None or info.is_reduced:  # a thumbnail
            continue
        if info.photometric == tifffile.PHOTOMETRIC.PALETTE and info.colormap is not None:
            pages.append(_without_decoration(info.colormap[:, pixels][None])[0])
            continue
        planes = np.moveaxis(pixels, info.axes.index("S"), 0) if "S" in info.axes else pixels[None]
        is_picture = info.photometric != tifffile.PHOTOMETRIC.MINISBLACK or any(info.extrasamples)
        pages.append(_without_decoration(planes[None])[0] if is_picture else planes)
    if len({page.shape for page in pages}) != 1:
        raise ValueError("its pages are missing or differ in shape")
    return {PAGES: np.stack(pages)}


def _without_decoration(pages: Array) -> Array:
    """Drop alpha, and the copies in grey that was saved as colour."""
    pages = pages[:, :3] if pages.shape[1] > 2 else pages[:, :1]
    return pages[:, :1] if pages.shape[1] == 3 and (pages == pages[:, :1]).all() else pages
