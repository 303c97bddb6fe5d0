"""ISAR-like chips of vehicles on a turntable, made from point scatterers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image

from kaadar.errors import SettingError
from kaadar.model.frames import Array, Frames

SIZE, SCENE = 64, (500, 800)
CELL_METRES = 0.25
JITTER_CELLS = 3.0
CLUTTER = 0.12

Box = tuple[float, float, float, float]  # centre along and across, then length and width

VEHICLES: dict[str, tuple[Box, ...]] = {
    "car": ((0, 0, 4.0, 1.7),),
    "carrier": ((0, 0, 6.2, 3.4), (1.6, 0.8, 1.0, 1.0)),
    "tank": ((-0.8, 0, 6.5, 3.5), (-0.6, 0, 2.4, 2.2), (3.0, 0, 4.6, 0.1)),
    "truck": ((3.6, 0, 1.8, 2.4), (-1.3, 0, 6.6, 2.5)),
}
UNSEEN: dict[str, tuple[Box, ...]] = {
    "aircraft": ((0, 0, 9.5, 0.9), (0.8, 0, 1.3, 11.0), (-4.2, 0, 0.7, 3.6)),
}


@dataclass(frozen=True)
class Scatterers:
    positions: Array  # (S, 2), in metres
    strengths: Array
    facings: Array  # the aspect at which each is brightest


def simulate(name: str, count: int, seed: int) -> Frames:
    """Magnitude chips of one object, turning once through all aspects."""
    number, scatterers = [*VEHICLES, *UNSEEN].index(name), _scatterers(name)
    random = np.random.default_rng([number, seed])
    aspects = 2 * np.pi * (np.arange(count) + random.random()) / count
    return np.stack([_image(scatterers, aspect, random) for aspect in aspects])


def simulate_scene(
    places: Mapping[tuple[int, int], str], shape: tuple[int, int], seed: int
) -> Frames:
    """Speckled ground, with an object about each (row, column)."""
    random, reach = np.random.default_rng(seed), SIZE // 2
    speckle = CLUTTER * random.standard_normal((shape[0] + SIZE, shape[1] + SIZE, 2)) @ [1, 1j]
    for (row, column), name in places.items():
        echo = _echo(_scatterers(name), random.uniform(0, 2 * np.pi), random)
        speckle[row : row + SIZE, column : column + SIZE] += echo
    return np.abs(speckle[reach:-reach, reach:-reach]).astype(np.float32)


def write_data_set(folder: Path, seed: int) -> Iterator[tuple[Path, int]]:
    """Write 16-bit PNGs into `train`, `test` and `unseen`, and a scene, yielding each place."""
    splits = {"train": (VEHICLES, 240), "test": (VEHICLES, 60), "unseen": (UNSEEN, 60)}
    if taken := [
        str(folder / split) for split in (*splits, "scene.png") if (folder / split).exists()
    ]:
        raise SettingError(f"{taken[0]} exists already; choose another folder")
    for number, (split, (names, count)) in enumerate(splits.items()):
        for name in names:
            (target := folder / split / name).mkdir(parents=True)
            for index, chip in enumerate(simulate(name, count, len(splits) * seed + number)):
                _save(chip, target / f"{index:03}.png")
            yield target, count
    places = product(range(90, SCENE[0], 160), range(80, SCENE[1], 160))
    objects = dict(zip(places, cycle([*VEHICLES, *UNSEEN, *VEHICLES])))
    _save(simulate_scene(objects, SCENE, seed), folder / "scene.png")
    yield folder / "scene.png", len(objects)


def _save(magnitudes: Frames, path: Path) -> None:
    Image.fromarray((magnitudes * (65535 / magnitudes.max())).astype(np.uint16)).save(path)


def _scatterers(name: str) -> Scatterers:
    number = [*VEHICLES, *UNSEEN].index(name)
    return _outline({**VEHICLES, **UNSEEN}[name], np.random.default_rng(number))


def _outline(boxes: tuple[Box, ...], random: np.random.Generator) -> Scatterers:
    """Scatterers along each box's edges, facing outward, with stronger ones at its corners."""
    rows = []
    for along, across, length, width in boxes:
        corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1], [1, 1]]) * [length, width] / 2
        for side in range(4):
            start, end = corners[side], corners[side + 1]
            count = max(round(float(np.linalg.norm(end - start)) / 0.5), 1)
            for step in range(count):
                x, y = start + (end - start) * step / count + [along, across]
                strength = random.lognormal(0, 0.4) * (1.6 if step == 0 else 0.8)
                rows.append((x, y, strength, (side + 1) * np.pi / 2 + random.normal(0, 0.4)))
    table = np.array(rows)
    return Scatterers(table[:, :2], table[:, 2], table[:, 3])


def _image(scatterers: Scatterers, aspect: float, random: np.random.Generator) -> Frames:
    echo = _echo(scatterers, aspect, random)
    clutter = CLUTTER * random.lognormal(0, 0.2) * random.normal(size=(SIZE, SIZE, 2)) @ [1, 1j]
    return np.abs(echo + clutter).astype(np.float32)


def _echo(scatterers: Scatterers, aspect: float, random: np.random.Generator) -> Array:
    cos, sin = np.cos(aspect), np.sin(aspect)
    cells = scatterers.positions @ np.array([[cos, -sin], [sin, cos]]) / CELL_METRES
    cells += (SIZE - 1) / 2 + random.uniform(-JITTER_CELLS, JITTER_CELLS, 2)
    # Random phases make neighbouring scatterers interfere, which is speckle.
    returns = scatterers.strengths * np.exp(2j * np.pi * random.random(len(cells)))
    returns *= 0.65 + 0.35 * np.cos(scatterers.facings - aspect)
    along, across = (np.sinc((np.arange(SIZE)[:, None] - axis) / 1.6) for axis in cells.T)
    return (along * returns) @ across.T
