"""What a decision rests on: the model is asked again with each region covered by ground."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from kaadar.model.card import Card
from kaadar.model.frames import Array, Frames
from kaadar.model.scorer import Scorer
from kaadar.plotting import INK, grey_picture, write_text
from kaadar.scenes.ground import ground_like

# A patch is this share of a side, which hides a turret or half a hull. Patches overlap by three
# quarters, and successive ones get different speckle, so that chance evens out.
PATCH, OVERLAPS, DRAWS = 3 / 16, 4, 4
# Full colour means that the error rises by at least this share of the threshold. A frame on which
# nothing matters then stays grey.
LEAST_RISE = 0.5
SIDE, GAP, TOP, BARS, MOST_BARS = 256, 16, 44, 400, 12
HEAT, NEAREST, OTHER = (255, 70, 30), "#12968d", "#a9b4bf"


class Explanation(NamedTuple):
    picture: Array  # (height, width), as the model saw it
    rises: Array  # the same: by what share of its threshold the nearest class's error grows
    errors: Array  # each class's, over its threshold
    nearest: int
    novelty: float


def explain(scorer: Scorer, seen: Frames) -> Explanation:
    """`seen` is one input of the graph. A window of maps is covered at all times at once."""
    card, seen = scorer.card, seen.reshape(scorer.card.input_shape)
    nearest, novelty, *_, errors = (each[0] for each in scorer.score(seen[None], errors=True))
    if card.profiled:  # the ground of a profile is its usual level
        grounds = [np.broadcast_to(np.median(seen, axis=0), seen.shape)]
    else:
        grounds = [ground_like(seen, draw) for draw in range(DRAWS)]
    patches = [
        (down, across) for down in _spans(seen.shape[-2]) for across in _spans(seen.shape[-1])
    ]
    rises, counts = np.zeros((2, *seen.shape[-2:]))
    for start in range(0, len(patches), scorer.batch):
        part = patches[start : start + scorer.batch]
        covered = np.repeat(seen[None], len(part), axis=0)
        for number, patch in enumerate(part):
            covered[(number, ..., *patch)] = grounds[number % len(grounds)][(..., *patch)]
        for patch, error in zip(part, scorer.score(covered, True)[-1][:, nearest], strict=True):
            rises[patch] += (error - errors[nearest]) / card.thresholds[nearest]
            counts[patch] += 1
    picture, rises = _as_picture(seen, card), rises / counts
    rises = rises.T[::-1] if card.profiled else rises
    return Explanation(picture, rises, errors / card.thresholds, int(nearest), float(novelty))


def draw_explanation(explanation: Explanation, card: Card, title: str) -> Image.Image:
    """The frame, the same with what matters in red, and a bar for each of the nearest classes."""
    picture, rises, _, nearest, novelty = explanation
    sheet = Image.new("RGB", (2 * SIDE + BARS + 4 * GAP, TOP + SIDE + GAP), "white")
    grey = grey_picture(picture).resize((SIDE, SIDE), Image.Resampling.NEAREST).convert("RGB")
    shares = (rises / max(rises.max(), LEAST_RISE)).clip(0, 1)
    mask = Image.fromarray((200 * shares).astype(np.uint8)).resize((SIDE, SIDE))
    sheet.paste(grey, (GAP, TOP))
    sheet.paste(
        Image.composite(Image.new("RGB", grey.size, HEAT), grey, mask), (SIDE + 2 * GAP, TOP)
    )
    draw, name = ImageDraw.Draw(sheet), card.classes[nearest]
    said = name if novelty <= 1 else f"no class, but nearest to {name}"
    write_text(draw, (GAP, 20), f"{title[-80:]}: {said}, novelty {novelty:.2f}", "lb")
    seen = "profiles, over time" if card.profiled else "what the model saw"
    write_text(draw, (GAP, TOP - 4), seen, "lb")
    write_text(draw, (SIDE + 2 * GAP, TOP - 4), f"red: what its fit to {name[:16]} rests on", "lb")
    _draw_errors(draw, explanation, card, 2 * SIDE + 3 * GAP)
    return sheet


def _draw_errors(
    draw: ImageDraw.ImageDraw, explanation: Explanation, card: Card, left: int
) -> None:
    order = np.argsort(explanation.errors)[:MOST_BARS]
    chosen = explanation.nearest if explanation.novelty <= 1 else None
    start, step = left + 110, min(SIDE / len(order), 28)
    unit = (BARS - 160) / max(explanation.errors[order].max(), 1.25)
    write_text(
        draw, (left, TOP - 4), "each class's error over its threshold, which is the line", "lb"
    )
    for place, at in enumerate(order):
        y, end = TOP + (place + 0.5) * step, start + unit * explanation.errors[at]
        write_text(draw, (start - 6, y), card.classes[at][:15], "rm")
        draw.rectangle((start, y - 7, end, y + 7), NEAREST if at == chosen else OTHER)
        write_text(draw, (left + BARS, y), f"{explanation.errors[at]:.2f}", "rm")
    draw.line((start + unit, TOP, start + unit, TOP + len(order) * step), INK, 2)


def _spans(side: int) -> list[slice]:
    length = max(round(PATCH * side), 1)
    step = max(length // OVERLAPS, 1)
    return [slice(max(start, 0), start + length) for start in range(step - length, side, step)]


def _as_picture(seen: Frames, card: Card) -> Array:
    if card.profiled:
        return np.exp(seen - np.median(seen, axis=0)).T[::-1]
    plane = seen[0] if card.window == 1 else seen[:, 0].std(axis=0)
    return plane - plane.min()
