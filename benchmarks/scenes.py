"""Scanning composites: MSTAR vehicles pasted by their masks onto open ground in real clutter.

    python benchmarks/scenes.py DATA/mstar MODEL.onnx [MODEL_WITH_NEGATIVES.onnx] [--large]

With --held-out it uses the training clutter, and vehicles from the training split at the azimuths
that `recognition.py --held-out` keeps back. The model must then not have learnt those.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

from common import WORK, hardware, markdown, measured
from conditions import SIDE, is_held_out, read_masked
from kaadar import Classifier
from kaadar.model.frames import centre_crop

NEAR = 12  # pixels from the true centre
ROUNDS = 8  # of pasting, for each tile
OPEN_GROUND = 0.3  # the most that its cells of 8 px deviate, against their mean


def open_places(tile, random):
    """Centres of open ground, a chip's width apart."""
    cells = ndimage.uniform_filter(tile.astype(float), 8)
    mean, square = (ndimage.uniform_filter(each, 64) for each in (cells, cells**2))
    is_open = np.sqrt((square - mean**2).clip(0)) < OPEN_GROUND * mean
    places, inner = [], is_open[SIDE // 2 : -SIDE // 2, SIDE // 2 : -SIDE // 2]
    for place in random.permutation(np.argwhere(inner))[:2000] + SIDE // 2:
        if all(np.abs(place - other).max() >= 72 for other in places):
            places.append(place)
    return places


def composite(tile, vehicles, random):
    """The scene, and each vehicle's row, column and label."""
    (chips, labels, masks), scene, truth = vehicles, tile.astype(float), []
    for row, column in open_places(tile, random):
        at = random.integers(len(chips))
        own = ndimage.binary_dilation(masks[at] > 0, iterations=3)
        ground = scene[row - SIDE // 2 :, column - SIDE // 2 :][:SIDE, :SIDE]
        ground[own] = chips[at][own] * centre_crop(ground, 64, 64).mean() / chips[at][~own].mean()
        truth.append((row, column, labels[at]))
    return scene.astype(np.float32), truth


def as_bytes(scene):
    return scene.clip(0, 255).astype(np.uint8)


def near(objects, row, column, reach=NEAR):
    return [each for each in objects if np.hypot(each.row - row, each.column - column) <= reach]


def figures(classifier, tiles, scenes, vehicles):
    outcomes, misses, clipped = [], [], []
    for scene, truth in scenes:
        objects = classifier.scan(as_bytes(scene))
        clipped += [label in [e.label for e in near(objects, *place)] for *place, label in truth]
        objects = classifier.scan(scene)
        for row, column, label in truth:
            own = near(objects, row, column)
            said = [each.label for each in own]
            is_twice = len(near(objects, row, column, 32)) > 1
            outcomes.append((bool(own), label in said, bool({*said} - {label, None}), is_twice))
            misses += [np.hypot(each.row - row, each.column - column) for each in own]
    names = "found", "found and named", "named wrongly", "with a second find within 32 px"
    yield from zip((f"{name}, %" for name in names), 100 * np.mean(outcomes, axis=0), strict=True)
    yield "found and named if clipped to 8 bits, %", 100 * np.mean(clipped)
    yield "vehicles", len(outcomes)
    yield "median error of position, px", np.median(misses)
    megapixels = sum(tile.size for tile in tiles) / 1e6
    empty = [each for tile in tiles for each in classifier.scan(tile)]
    false = sum(each.label is not None for each in empty)
    yield "false vehicles a megapixel", false / megapixels
    yield "unknown objects a megapixel", (len(empty) - false) / megapixels
    random = np.random.default_rng(0)
    for side in (96, 64):
        named = []
        for chip, label in list(zip(*vehicles[:2], strict=True))[
            :: max(len(vehicles[0]) // 600, 1)
        ]:
            moved = centre_crop(np.roll(chip, random.integers(-16, 17, 2), (0, 1)), side, side)
            named.append([each.label for each in classifier.scan(moved) if each.label] == [label])
        yield f"chips of {side} px up to 16 px off centre: named, %", 100 * np.mean(named)
    whole, times = mosaic(scenes, 4096), []
    for _ in range(3):
        began = time.process_time()
        classifier.scan(whole)
        times.append(time.process_time() - began)
    yield "megapixels a second, one core", whole.size / 1e6 / min(times)


def mosaic(scenes, side):
    height, width = np.min([scene.shape for scene, _ in scenes], axis=0)
    tiles, across, down = (
        [as_bytes(s[:height, :width]) for s, _ in scenes],
        -(-side // width),
        -(-side // height),
    )
    rows = [[tiles[(i * across + j) % len(tiles)] for j in range(across)] for i in range(down)]
    return np.block(rows)[:side, :side]


def large(model, scenes):
    whole, rows = mosaic(scenes, 16_000), []
    for name, write in {
        "8-bit.png": lambda path: Image.fromarray(whole).save(path, compress_level=1),
        "16-bit-deflate-tiles.tif": lambda path: tifffile.imwrite(
            path, whole * np.uint16(200), tile=(512, 512), compression="zlib"
        ),
        "float32.tif": lambda path: tifffile.imwrite(path, whole.astype(np.float32)),
        "float32.npy": lambda path: np.save(path, whole.astype(np.float32)),
    }.items():
        write(path := WORK / name)
        for options in ([], ["--picture", WORK / "scene.png"]):
            output, seconds, peak = measured("scan", model, path, "--json", *options)
            title = name + ", with a picture" * bool(options)
            rows.append([title, len(output.splitlines()), f"{seconds:.1f}", f"{peak:.0f}"])
        path.unlink()
    return markdown(["16,000 x 16,000", "objects", "s", "MiB"], rows)


def read_scenes(mstar, held_out):
    split, random = "train" if held_out else "test", np.random.default_rng(0)
    *vehicles, azimuths = read_masked(mstar, split)
    if held_out:
        vehicles = [each[is_held_out(azimuths)] for each in vehicles]
    paths = sorted((mstar / "clutter" / split).iterdir())
    tiles = [np.array(Image.open(path).convert("L")) for path in paths]
    return tiles, [composite(tile, vehicles, random) for tile in tiles * ROUNDS], vehicles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mstar", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--large", action="store_true", help="also time scenes of 256 megapixels")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    data = read_scenes(options.mstar, options.held_out)
    columns = [dict(figures(Classifier(model), *data)) for model in options.models]
    rows = [[name, *(f"{each[name]:.4g}" for each in columns)] for name in columns[0]]
    print(f"{hardware()}\n\n{markdown(['', *options.models], rows)}")
    if options.large:
        print(large(options.models[0], data[1]))


if __name__ == "__main__":
    main()
