"""A scene with its objects marked. A large one is reduced while it is being scanned."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from kaadar.model.card import Intake
from kaadar.model.frames import Array, in_scale
from kaadar.plotting import grey_picture, write_text
from kaadar.scenes.cfar import as_cells
from kaadar.scenes.scanning import Scene, SceneObject

LONGEST_SIDE = 3000
KNOWN, UNKNOWN = "#35e07c", "#ffb02e"


class Pictured:
    """A `Scene` that keeps a small copy of the rows that are read through it."""

    def __init__(self, scene: Scene, intake: Intake) -> None:
        self.shape, self._scene, self._intake = scene.shape, scene, intake
        self._step = min(-(-max(self.shape) // LONGEST_SIDE), *self.shape)
        self._reduced: list[Array] = []
        self._done = 0

    def rows(self, start: int, stop: int) -> Array:
        band, step = self._scene.rows(start, stop), self._step
        first, end = max(self._done, start + -start % step), stop - stop % step
        for top in range(first, end, 16 * step):  # a little at a time, to spare memory
            part = band[:, top - start : min(top + 16 * step, end) - start]
            part = part[..., : self.shape[1] - self.shape[1] % step]
            part = in_scale(part, self._intake.scale) if part.dtype.kind == "c" else part
            self._reduced.append(as_cells(part, (step, step), self._intake.scale))
        self._done = end
        return band

    def marked(self, objects: Sequence[SceneObject]) -> Image.Image:
        picture = grey_picture(np.concatenate(self._reduced)).convert("RGB")
        draw, reach = ImageDraw.Draw(picture), [side / 2.5 for side in self._intake.shape[1:]]
        down, across = (max(each / self._step, 4) for each in reach)
        for each in sorted(objects, key=lambda each: each.label is not None):
            y, x = each.row / self._step, each.column / self._step
            colour = KNOWN if each.label else UNKNOWN
            draw.rectangle((x - across, y - down, x + across, y + down), outline=colour, width=2)
            baseline = y - down - 3 if y - down > 18 else y + down + 17
            # Words run toward the middle, so that the picture's edge does not cut them.
            is_left = 2 * x < picture.width
            place = max(x - across, 2) if is_left else min(x + across, picture.width - 2), baseline
            if each.label or self._step == 1:  # in a reduced picture, the words would hide too much
                anchor = "lb" if is_left else "rb"
                write_text(draw, place, each.label or "unknown", anchor, colour, outline="black")
        return picture
