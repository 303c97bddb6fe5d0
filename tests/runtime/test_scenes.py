"""Finding objects in whole scenes, and showing what a decision rests on."""

import csv
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from helpers import Extra, clip, run
from kaadar import Classifier, Client, Subscriber
from kaadar.errors import FrameError, RefusedError, SettingError
from kaadar.evaluation.occlusion import explain
from kaadar.files.geography import georeference_in
from kaadar.files.layout import Layout
from kaadar.files.scenes import open_scene
from kaadar.scenes import scanning
from kaadar_train.simulator import VEHICLES, simulate_scene

tifffile, h5py = Extra("tifffile"), Extra("h5py")

# On the border of two bands, of two tiles and of both; at the scene's edges; and side by side.
PLACES = {
    (511, 100): "tank",
    (200, 2048): "truck",
    (512, 2047): "carrier",
    (18, 600): "car",
    (580, 2180): "car",
    (300, 900): "tank",
    (300, 960): "truck",
}
REFLECTOR = 100, 1500  # which is no class


@pytest.fixture(scope="module")
def scene():
    pixels = simulate_scene(PLACES, (601, 2203), seed=0)
    distances = np.hypot(*(np.indices(pixels.shape).T - REFLECTOR).T)
    return (5000 * (pixels + 8 * np.exp(-(distances**2) / 8))).astype(np.uint16)


@pytest.fixture(scope="module")
def objects(classifier, scene):
    return [(each.row, each.column, each.label) for each in classifier.scan(scene)]


def scanned(model, *arguments):
    return list(map(json.loads, run("scan", model, *arguments, "--json").stdout.splitlines()))


def brief(lines):
    return [(each["row"], each["column"], each["label"]) for each in lines]


def geotags(spacing=0.25, model_type=1):
    keys = 1, 1, 0, 2, 1024, 0, 1, model_type, 3072 if model_type == 1 else 2048, 0, 1, 32633
    return [
        (33550, "d", 3, (spacing, spacing, 0)),
        (33922, "d", 6, (0, 0, 0, 500_000, 5_300_000, 0)),
        (34735, "H", len(keys), keys),
    ]


def test_each_object_is_found_once_and_empty_ground_is_not(classifier, objects):
    assert len(objects) == len(PLACES) + 1
    for (row, column), name in (PLACES | {REFLECTOR: None}).items():
        (label,) = [own for *at, own in objects if np.hypot(at[0] - row, at[1] - column) < 10]
        assert label == name
    assert classifier.scan(simulate_scene({}, (900, 900), seed=1)) == []
    for blank in (np.zeros((300, 300)), np.full((300, 300), np.nan), np.ones((3, 2))):
        assert classifier.scan(blank) == []


@settings(max_examples=8)
@given(rows=st.integers(30, 300), columns=st.integers(200, 900))
def test_the_tiles_make_no_difference(classifier, scene, objects, rows, columns):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            scanning, "SCAN", replace(scanning.SCAN, tile_rows=rows, tile_columns=columns)
        )
        assert [(each.row, each.column, each.label) for each in classifier.scan(scene)] == objects


def test_gain_phase_and_missing_data_change_nothing(classifier, scene, objects):
    holed = scene * np.float32(1e-6)
    holed[:, 1000:1300], holed[400:, 300:800] = np.nan, 0
    phases = np.exp(1j * np.random.default_rng(0).uniform(0, 6, scene.shape))
    for same in (holed, scene * phases, scene.astype(">u2"), np.asfortranarray(scene)[None]):
        assert [(each.row, each.column, each.label) for each in classifier.scan(same)] == objects


def test_objects_on_bright_ground_survive_clipping(classifier):
    places = {(60, 60 + 90 * at): name for at, name in enumerate([*VEHICLES] * 8)}
    pixels = simulate_scene(places, (120, 3000), seed=3)
    clipped = (pixels * 90 / np.median(pixels)).clip(0, 255).astype(np.uint8)
    found = sorted((each.column, each.label) for each in classifier.scan(clipped))
    assert np.mean([label for _, label in found] == np.array(list(places.values()))) >= 0.9


def test_chips_far_off_centre_are_named(classifier, test_set):
    random, named = np.random.default_rng(0), []
    for chip, label in zip(test_set[0][::4], test_set[1][::4], strict=True):
        moved = np.roll(
            np.pad(chip, 16, constant_values=np.nan), random.integers(-16, 17, 2), (0, 1)
        )
        moved = np.where(np.isnan(moved), simulate_scene({}, moved.shape, seed=2), moved)
        named.append([each.label for each in classifier.scan(moved)] == [label])
    assert np.mean(named) >= 0.96


WRITERS = {
    "a.png": lambda path, pixels: Image.fromarray(pixels).save(path),
    "a.npy": np.save,
    "fortran.npy": lambda path, pixels: np.save(path, np.asfortranarray(pixels)),
    "stack.npy": lambda path, pixels: np.save(path, pixels[None]),
    "a.npz": lambda path, pixels: np.savez_compressed(path, i=pixels, q=0 * pixels),
    "a.h5": lambda path, pixels: h5py.File(path, "w").create_dataset("a", data=pixels).file.close(),
    "plain.tif": lambda path, pixels: tifffile.imwrite(path, pixels, byteorder=">"),
    "strips.tif": lambda path, pixels: tifffile.imwrite(
        path, pixels, compression="zlib", predictor=True, rowsperstrip=37
    ),
    "tiles.tif": lambda path, pixels: tifffile.imwrite(path, pixels, tile=(256, 128)),
    "colour.tif": lambda path, pixels: tifffile.imwrite(
        path, np.dstack([pixels] * 3), photometric="rgb", compression="lzw"
    ),
    "planes.tif": lambda path, pixels: tifffile.imwrite(
        path, np.stack([pixels] * 3), photometric="rgb", planarconfig="separate", tile=(64, 64)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_objects(onnx_file, scene, objects, name, tmp_path):
    WRITERS[name](tmp_path / name, scene)
    assert brief(scanned(onnx_file, tmp_path / name)) == objects


@pytest.mark.parametrize("name", ["a.npy", "plain.tif", "strips.tif", "tiles.tif"])
def test_a_tall_scene_is_never_held_whole(classifier, scene, name, tmp_path):
    WRITERS[name](tmp_path / name, tall := np.tile(scene[:, :1000], (16, 1)))
    tracemalloc.start()
    with open_scene(tmp_path / name, Layout(), classifier.card) as opened:
        for top in range(0, len(tall) - 640, 512):
            assert np.array_equal(opened.rows(top, top + 640)[0], tall[top : top + 640])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tall.nbytes / 3


def test_a_geotiff_gives_map_coordinates(onnx_file, scene, tmp_path):
    ties = [
        (c, r, 0, 5e5 + (c + 2 * r) / 4, 53e5 - r / 4, 0)
        for r in (0, 300, 600)
        for c in range(0, 2001, 500)
    ]
    matrix = 0.25, 0.5, 0, 5e5, 0, -0.25, 0, 53e5, *[0] * 7, 1
    for shear, tags in (
        (0, geotags()),
        (2, [(33922, "d", 6 * len(ties), np.ravel(ties)), geotags()[2]]),
        (2, [(34264, "d", 16, matrix), geotags()[2]]),
    ):
        tifffile.imwrite(tmp_path / "a.tif", scene, extratags=tags)
        lines = scanned(onnx_file, tmp_path / "a.tif", "--csv", tmp_path / "a.csv")
        rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
        assert len(rows) == len(PLACES) + 1
        for each, row in zip(lines, rows, strict=True):
            down, across = each["row"] + 0.5, each["column"] + 0.5
            wanted = pytest.approx((5e5 + (across + shear * down) / 4, 53e5 - down / 4), abs=1e-3)
            assert (each["x"], each["y"]) == wanted
            assert (float(row["x"]), float(row["y"])) == wanted
            assert each["crs"] == row["crs"] == "EPSG:32633"


def test_longitudes_and_spacings_hold_across_the_date_line(scene, tmp_path):
    degrees = 0.2 / 111_319.5
    east = [179.999 + 2 * degrees * column for column in (0, 2000)]
    ties = [
        (column, row, 0, (x + 180) % 360 - 180, 60 - degrees * row, 0)
        for row in (0, 600)
        for column, x in zip((0, 2000), east, strict=True)
    ]
    tags = [(33922, "d", 24, np.ravel(ties)), geotags(model_type=2)[2]]
    tifffile.imwrite(tmp_path / "a.tif", scene, extratags=tags)
    place = georeference_in(tmp_path / "a.tif")
    assert place.spacing == pytest.approx((0.2, 0.2), rel=1e-3)
    assert [place.locate(0, column)[0] for column in (0, 2000)] == pytest.approx(
        [east[0], east[1] - 360], abs=1e-5
    )


def test_a_scene_in_decibels_is_refused(classifier, onnx_file, server, scene, tmp_path):
    decibels = 20 * np.log10(scene / 6e4 + 1e-6)
    with pytest.raises(FrameError, match="If they are decibels"):
        classifier.scan(decibels)
    np.save(tmp_path / "a.npy", decibels)
    for command in (["scan", onnx_file], ["send", "--scan", "--to", server.frames]):
        assert "a.npy: the scene has many negative" in run(*command, tmp_path, code=1).stderr


def test_the_command_draws_and_goes_on_past_a_bad_file(onnx_file, scene, objects, tmp_path):
    np.save(tmp_path / "a.npy", scene)
    np.save(tmp_path / "b.npy", np.stack([scene] * 2))
    (tmp_path / "c.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:90_000])
    result = run("scan", onnx_file, tmp_path, "--picture", tmp_path / "p.png", code=1)
    assert len(result.stdout.splitlines()) == 1 + len(objects)
    assert ("2 frames" in result.stderr, "c.npy: it is cut short" in result.stderr) == (True, True)
    picture = np.array(Image.open(tmp_path / "p-1.png")).astype(int)
    assert picture.shape[:2] == scene.shape
    for row, column, label in objects:
        red, green, _ = picture[row, column - 25]
        assert (green > red) == (label is not None)
        assert red != green


def test_a_scene_is_not_cropped_in_silence(
    classifier, onnx_file, motion_file, server, scene, tmp_path
):
    np.save(tmp_path / "a.npy", scene)
    assert "`kaadar scan`" in run("predict", onnx_file, tmp_path / "a.npy", code=1).stderr
    with pytest.raises(FrameError, match="kaadar scan"):
        classifier.classify(scene[None])
    with Client(server.frames) as client, pytest.raises(RefusedError, match="kaadar scan"):
        client.classify(scene[:300, :300])
    assert classifier.classify(scene[None, 172:428, 772:1028])[0].label == "tank"
    assert "false alarms" in run("eval", onnx_file, "--negatives", tmp_path / "a.npy").stdout
    with pytest.raises(SettingError, match="single images"):
        Classifier(motion_file).scan(scene)


def test_subscribers_get_each_object_and_no_trial(server, scene, objects, tmp_path):
    np.save(tmp_path / "a.npy", scene)
    with Subscriber(server.decisions) as subscriber, Client(server.frames, "last") as client:
        run("send", "--scan", tmp_path / "a.npy", "--to", server.frames, "--stream", "survey")
        client.classify(scene[:64, :64])
        *decisions, last = (subscriber.receive(10) for _ in range(len(objects) + 1))
        status = client.status()
    assert [(each.place.row, each.place.column, each.label) for each in decisions] == objects
    assert ({each.place.scene for each in decisions}, last.stream) == ({"a.npy"}, "last")
    assert status["streams"].keys() == {"survey", "last"}
    assert status["counters"]["decided"] == status["counters"]["received"] > 9 * len(objects)


def test_a_decision_is_shown_to_rest_on_the_object(classifier, onnx_file, chips, tmp_path):
    for chip in chips[::25]:
        explanation = explain(classifier, chip)
        assert explanation.nearest == np.argmin(explanation.errors * classifier.card.thresholds)
        strongest = np.unravel_index(explanation.rises.argmax(), chip.shape)
        assert np.abs(np.subtract(strongest, 32)).max() < 18
        assert np.abs(explanation.rises[:6, :6]).max() < 0.1 * explanation.rises.max()
    np.save(tmp_path / "a.npy", chips[:2])
    run("predict", onnx_file, tmp_path / "a.npy", "--explain", tmp_path / "why.png")
    red, green, _ = np.array(Image.open(tmp_path / "why.png")).astype(int).transpose(2, 0, 1)
    assert [np.sum(half > 80) > 200 for half in np.split(red - green, 2)] == [True, True]


def test_windows_are_explained_too(motion_file, tmp_path):
    np.save(tmp_path / "a.npy", clip("closer", 0))
    result = run("predict", motion_file, tmp_path / "a.npy", "--explain", tmp_path / "why.png")
    assert "drew 1 of" in result.stderr
