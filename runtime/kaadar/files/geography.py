"""Where a file's pixels lie on the map, and how far apart they are."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kaadar.files.formats import open_mstar, opener_for
from kaadar.files.pictures import open_tiff
from kaadar.model.frames import Array
from kaadar.scenes.settings import SCAN

log = logging.getLogger(__name__)

Spacing = tuple[float, float]  # metres from one row to the next, and from one column to the next

SAMPLED_FILES = 64
# GeoTIFF's codes.
PROJECTED, PIXEL_IS_POINT, USER_DEFINED = 1, 2, 32767
METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
FEWEST_FOR_CURVES = 12  # tie points; twice what a quadratic has to fit


@dataclass(frozen=True)
class Georeference:
    """A polynomial from (column, row) to the map's (x, y). It is affine unless tie points curve."""

    coefficients: Array  # (3 or 6, 2)
    crs: str | None
    spacing: Spacing | None

    def locate(self, row: int, column: int) -> tuple[float, float]:
        x, y = _terms(np.array([[column, row]]), len(self.coefficients))[0] @ self.coefficients
        return round(float(x), 8), round(float(y), 8)


def georeference_of(page: Any) -> Georeference | None:
    """Of a tifffile page."""
    tags, keys = page.tags, page.geotiff_tags or {}
    ties = np.reshape(tags.valueof("ModelTiepointTag", ()), (-1, 6))
    # Unless it says otherwise, a file ties the corners of its pixels to the map.
    middle = 0.0 if keys.get("GTRasterTypeGeoKey") == PIXEL_IS_POINT else 0.5
    if (matrix := tags.valueof("ModelTransformationTag")) is not None:
        across, down, _, origin = np.reshape(matrix, (4, 4))[:2].T
        coefficients = np.stack([origin + middle * (across + down), across, down])
    elif len(ties) and (scale := tags.valueof("ModelPixelScaleTag")):
        steps = np.diag([scale[0], -scale[1]])
        coefficients = np.vstack([ties[0, 3:5] + (middle - ties[0, :2]) @ steps, steps])
    elif len(ties) >= 3:
        is_grid = min(len(set(each)) for each in ties[:, :2].T) > 2
        terms = _terms(ties[:, :2] - middle, 6 if is_grid and len(ties) >= FEWEST_FOR_CURVES else 3)
        sizes = np.abs(terms).max(axis=0).clip(min=1)
        coefficients = np.linalg.lstsq(terms / sizes, ties[:, 3:5], rcond=None)[0] / sizes[:, None]
    else:
        return None
    code = int(
        keys.get("ProjectedCSTypeGeoKey") or keys.get("GeographicTypeGeoKey") or USER_DEFINED
    )
    unit = METRES.get(int(keys.get("ProjLinearUnitsGeoKey", 9001)))
    is_projected = keys.get("GTModelTypeGeoKey") == PROJECTED or "ProjectedCSTypeGeoKey" in keys
    columns, rows = (np.linalg.norm(coefficients[1:3], axis=1) * (unit or 0)).tolist()
    spacing = (rows, columns) if is_projected and rows * columns > 0 else None
    return Georeference(coefficients, None if code == USER_DEFINED else f"EPSG:{code}", spacing)


def spacing_of(path: Path) -> Spacing | None:
    """As a projected GeoTIFF or an MSTAR header states it."""
    if opener_for(path) is open_mstar:
        with path.open("rb") as file:
            found = dict(re.findall(rb"^(\w+)PixelSpacing= *(\d+\.?\d*)", file.read(8192), re.M))
        rows, columns = (float(found.get(name, 0)) for name in (b"Range", b"CrossRange"))
        return (rows, columns) if rows and columns else None
    if opener_for(path) is not open_tiff:
        return None
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        georeference = georeference_of(tiff.pages.first)
    return georeference.spacing if georeference else None


def common_spacing(paths: Sequence[Path]) -> Spacing | None:
    """That of some training files, if those that state one agree."""
    stated: list[Spacing] = []
    for path in paths[:: math.ceil(len(paths) / SAMPLED_FILES)]:
        try:
            stated += filter(None, [spacing_of(path)])
        except (OSError, ValueError):  # reading its frames will say what is wrong with it
            continue
    if not stated:
        return None
    rows, columns = np.median(stated, axis=0).tolist()
    if not all(is_same_spacing(each, (rows, columns)) for each in stated):
        log.warning("the files' pixel spacings differ, so that of a scene cannot be checked")
        return None
    return rows, columns


def is_same_spacing(first: Spacing, second: Spacing) -> bool:
    return bool(np.allclose(first, second, rtol=SCAN.same_spacing, atol=0))


def _terms(places: Array, count: int) -> Array:
    across, down = places.T.astype(float)
    return np.stack(
        [np.ones_like(down), across, down, across**2, across * down, down**2][:count], 1
    )
