"""What a data set holds, in figures and as a contact sheet."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from kaadar.files.datasets import Chunk
from kaadar.files.scale import ScaleVote
from kaadar.model.frames import Array, as_float32
from kaadar.plotting import write_picture, write_text

TILE = 96
COLUMNS = 10
MOST_ROWS = 40
UNLABELLED = "(no label)"


class _Class:
    def __init__(self) -> None:
        self.files: set[Path] = set()
        self.shapes: Counter[tuple[int, ...]] = Counter()
        self.frames = 0
        self.tiles: list[Image.Image] = []
        self._step = 1

    def add(self, path: Path, frame: Array) -> None:
        """Keep evenly spaced frames, thinning them out as more come."""
        self.files.add(path)
        self.shapes[frame.shape] += 1
        if self.frames % self._step == 0:
            self.tiles.append(thumbnail(frame))
            if len(self.tiles) == 2 * COLUMNS:
                self.tiles, self._step = self.tiles[::2], 2 * self._step
        self.frames += 1


class Survey:
    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self.frames = self._not_finite = 0
        self._classes: dict[str, _Class] = defaultdict(_Class)
        self._vote = ScaleVote()
        self._types: set[str] = set()
        self._least, self._most = math.inf, -math.inf
        for chunk in chunks:
            frames = as_float32(chunk.frames)
            finite = np.isfinite(frames)
            self.frames += len(frames)
            if not chunk.file.capture:
                self._vote.add(chunk.frames)
            self._types.add(chunk.frames.dtype.name)
            self._not_finite += int((~finite.all(axis=(1, 2, 3))).sum())
            self._least = float(frames.min(where=finite, initial=self._least))
            self._most = float(frames.max(where=finite, initial=self._most))
            for label, frame in zip(chunk.labels, frames, strict=True):
                self._classes[label or UNLABELLED].add(chunk.source.path, frame)

    def summary(self) -> dict[str, Any]:
        return {
            "classes": {
                name: {"files": len(each.files), "frames": each.frames, "shapes": list(each.shapes)}
                for name, each in self._classes.items()
            },
            "frames": self.frames,
            "types": sorted(self._types),
            "least": self._least,
            "most": self._most,
            "scale": self._vote.scale,
            "not_finite": self._not_finite,
        }

    def draw(self, path: Path) -> None:
        rows = list(self._classes.items())[:MOST_ROWS]
        sheet = Image.new("L", (COLUMNS * (TILE + 2), len(rows) * (TILE + 16)), 255)
        for row, (name, each) in enumerate(rows):
            top = row * (TILE + 16)
            write_text(ImageDraw.Draw(sheet), (2, top), name, "la")
            step = max(len(each.tiles) / COLUMNS, 1)
            for column in range(min(len(each.tiles), COLUMNS)):
                sheet.paste(each.tiles[int(column * step)], (column * (TILE + 2), top + 16))
        write_picture(sheet, path)


def thumbnail(frame: Array) -> Image.Image:
    """A frame's first few channels side by side, with its faint parts brightened."""
    plane = np.hstack(list(as_float32(frame[:4]))).astype(float)
    finite = plane[np.isfinite(plane)]
    least, most = (finite.min(), finite.max()) if finite.size else (0, 1)
    levels = np.clip(np.nan_to_num((plane - least) / (most - least or 1)), 0, 1)
    image = Image.fromarray((255 * levels ** (1 if least < 0 else 0.6)).astype(np.uint8))
    zoom = TILE / max(image.size)
    return image.resize((max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)))
