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
GEOGRAPHIC, PIXEL_IS_POINT, USER_DEFINED, WEB_MERCATOR = 2, 2, 32767, 3857
METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
STATE_PLANES = range(2222, 2290)
EARTH_RADIUS = 6_378_137.0
FEWEST_FOR_CURVES = 12  # tie points; twice what a quadratic has to fit


@dataclass(frozen=True)
class Georeference:
    """A polynomial from (column, row) to the map's (x, y). It is affine unless tie points curve."""

    coefficients: Array  # (3 or 6, 2)
    crs: str | None
    spacing: Spacing | None
    is_geographic: bool  # x and y are longitude and latitude

    def locate(self, row: int, column: int) -> tuple[float, float]:
        x, y = _terms(np.array([[column, row]]), len(self.coefficients))[0] @ self.coefficients
        x = x - 360 if self.is_geographic and x > 180 else x
        return round(float(x), 8), round(float(y), 8)


def _georeference_of(page: Any) -> Georeference | None:
    """Of a tifffile page."""
    tags, keys = page.tags, page.geotiff_tags or {}
    ties = np.reshape(tags.valueof("ModelTiepointTag", ()), (-1, 6))
    is_geographic = keys.get("GTModelTypeGeoKey") == GEOGRAPHIC
    if is_geographic and len(ties) and np.ptp(ties[:, 3]) > 180:  # it lies across the date line
        ties = np.where(np.arange(6) == 3, ties % 360, ties)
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
    steps = coefficients[1:3] * _metres(keys, code, is_geographic, coefficients[0, 1])
    columns, rows = np.linalg.norm(steps, axis=1).tolist()
    crs, spacing = None if code == USER_DEFINED else f"EPSG:{code}", (rows, columns)
    return Georeference(coefficients, crs, spacing if rows * columns > 0 else None, is_geographic)


def _metres(keys: dict[str, Any], code: int, is_geographic: bool, y: float) -> Array:
    """On the ground, in one unit of x and of y; or zero, where the file does not tell."""
    if is_geographic:
        return math.radians(EARTH_RADIUS) * np.array([math.cos(math.radians(y)), 1])
    if code == WEB_MERCATOR:
        return np.ones(2) / np.cosh(y / EARTH_RADIUS)
    # Most systems count metres, but some of the United States' have feet and leave that unsaid.
    usual = 0 if code in STATE_PLANES else 9001
    return np.full(2, METRES.get(int(keys.get("ProjLinearUnitsGeoKey", usual)), 0))


def georeference_in(path: Path) -> Georeference | None:
    if opener_for(path) is not open_tiff:
        return None
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return _georeference_of(tiff.pages.first)


def spacing_of(path: Path, georeference: Georeference | None) -> Spacing | None:
    """As the file's georeference or its MSTAR header states it."""
    if opener_for(path) is open_mstar:
        with path.open("rb") as file:
            found = dict(re.findall(rb"^(\w+)PixelSpacing= *(\d+\.?\d*)", file.read(8192), re.M))
        rows, columns = (float(found.get(name, 0)) for name in (b"Range", b"CrossRange"))
        return (rows, columns) if rows and columns else None
    return georeference.spacing if georeference else None


def common_spacing(paths: Sequence[Path]) -> Spacing | None:
    """That of some training files, if those that state one agree."""
    stated: list[Spacing] = []
    for path in paths[:: math.ceil(len(paths) / SAMPLED_FILES)]:
        try:
            stated += filter(None, [spacing_of(path, georeference_in(path))])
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
