"""MSTAR chips as the field would show them. Every function keeps the chips' size."""

import numpy as np
from PIL import Image
from scipy import ndimage

from common import azimuths, read_chips
from kaadar.model.card import Intake
from kaadar.model.frames import centre_crop, centre_pad, cut_up_scenes

SIDE = 96  # what the publishers' masks cover
CONDITIONS = ("other-serials", "other-builds", "steeper-look")


def read_masked(mstar, split):
    chips, labels, paths = read_chips(mstar / split, SIDE)
    with np.load(mstar / "masks.npz") as file:
        masks = dict(zip(file["paths"], file["masks"], strict=True))
    own = np.stack([masks[path.relative_to(mstar).as_posix()] for path in paths])
    return chips, labels, own, azimuths(mstar, paths)


def is_held_out(azimuths):
    """In sectors that are mirror images of each other, since views are mirrored."""
    return np.minimum(azimuths, 360 - azimuths) // 9 % 4 == 1


def read_clutter(folder):
    scenes = (np.array(Image.open(path).convert("L")) for path in sorted(folder.iterdir()))
    intake = Intake(shape=(1, SIDE, SIDE))
    # Tiles that overlap by two thirds, since the models see only their centres.
    shifted = (scene[y:, x:] for scene in scenes for y in (0, 32, 64) for x in (0, 32, 64))
    return np.concatenate([cut_up_scenes(each[None, None], intake)[:, 0] for each in shifted])


def read_confuser(folder):
    chips = read_chips(folder, SIDE)[0]
    return centre_pad(chips[:, None].astype(np.float32), SIDE, SIDE)[:, 0]


def on_new_ground(chips, labels, masks, donors, random):
    """Keep target and shadow, grown by 3 px, and take the rest from a chip of another class."""
    moved = []
    for chip, label, mask in zip(chips, labels, masks, strict=True):
        at = random.choice(np.flatnonzero(donors[1] != label))
        ground, is_ground = donors[0][at].astype(np.float32), ~_grown(donors[2][at])
        for shift in ((48, 48), (0, 48), (48, 0), (24, -30)):  # to cover the donor's own vehicle
            ground = np.where(is_ground, ground, np.roll(ground, shift, (0, 1)))
            is_ground = is_ground | np.roll(is_ground, shift, (0, 1))
        own = _grown(mask)
        moved.append(np.where(own, chip, ground * chip[~own].mean() / ground.mean()))
    return np.stack(moved).clip(0, 255)


def foreshortened(chips):
    """A stand-in for a steeper look, for --held-out: a shorter target and half the shadow."""
    rows = np.arange(SIDE) - SIDE // 2
    sources = np.where(rows > -4, rows / 0.92, -4.3 + 1.9 * (rows + 4)) + SIDE // 2
    return chips[:, sources.round().clip(0, SIDE - 1).astype(int)]


def off_centre(chips, random):
    shifts = random.integers(-4, 5, (len(chips), 2))
    return np.stack([np.roll(chip, by, (0, 1)) for chip, by in zip(chips, shifts, strict=True)])


def with_noise(chips, random):
    return np.where(random.random(chips.shape) < 0.1, random.integers(0, 256, chips.shape), chips)


def in_decibels(chips):
    return 20 * np.log10(centre_crop(chips, 64, 64) + 1.0)


def _grown(mask):
    return ndimage.binary_dilation(mask > 0, iterations=3)
