import tracemalloc
from functools import partial

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from helpers import MOVES, WINDOW, bars, clip, labels_of, nearest_of, run
from kaadar import Classifier
from kaadar.errors import DataError, SettingError
from kaadar_export import export
from kaadar_train import load, save, train

QUICK = "steps=60"


@pytest.fixture
def exported(tmp_path):
    def classifier(model):
        export(model, tmp_path / "model.onnx")
        return Classifier(tmp_path / "model.onnx")

    return classifier


def test_a_seed_repeats_exactly_and_another_does_not(tmp_path):
    before = torch.get_rng_state()
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        save(train(*bars(2, 8), seed=seed, recipe="steps=10"), tmp_path / name)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("classes", "each", "shape"),
    [
        (2, 5, (16, 16)),
        (60, 5, (16, 16)),
        (3, 12, (3, 21, 50)),
        (3, 12, (130, 131)),
        (3, 12, (1, 40)),
        (3, 3, (4, 4)),
    ],
)
def test_data_sets_of_every_build(exported, classes, each, shape):
    classifier = exported(train(*bars(classes, each, shape), recipe=QUICK))
    frames, truth = bars(classes, 10, shape, seed=1)
    decisions = classifier.classify(frames)
    assert np.mean(nearest_of(decisions) == truth) >= 0.97
    assert np.mean(labels_of(decisions) == truth) >= 0.85


def test_one_class_makes_a_novelty_detector(exported):
    classifier, (frames, _) = exported(train(*bars(1, 60), recipe=QUICK)), bars(4, 20, seed=1)
    labels = labels_of(classifier.classify(frames))
    assert labels[:20].count("c000") >= 18
    assert set(labels[20:]) == {None}


def test_classes_that_are_mirror_images_stay_apart(exported):
    frames = bars(1, 40)[0]
    model = train(
        [*frames[:20], *frames[20:, :, ::-1]], ["left"] * 20 + ["right"] * 20, recipe=QUICK
    )
    new = bars(1, 10, seed=1)[0]
    assert (
        nearest_of(exported(model).classify([*new, *new[..., ::-1]]))
        == ["left"] * 10 + ["right"] * 10
    )


def test_a_quiet_channel_counts_beside_a_loud_one(exported):
    def two_channels(seed):
        frames, labels = bars(3, 20, seed=seed)
        return np.stack([1e6 * bars(1, 60, seed=seed)[0], frames], axis=1), labels

    frames, truth = two_channels(1)
    assert nearest_of(exported(train(*two_channels(0), recipe=QUICK)).classify(frames)) == list(
        truth
    )


def test_negative_values_imply_decibels_in_which_an_offset_is_a_gain(exported):
    frames, labels = bars(3, 20)
    decibels = 20 * np.log10(frames)
    decibels[0, 0, 0] = -np.inf
    classifier = exported(train(decibels, labels, recipe=QUICK))
    plain, raised = (classifier.classify(decibels + offset) for offset in (0, 90))
    assert classifier.card.scale == "db"
    assert [d.novelty for d in raised] == pytest.approx([d.novelty for d in plain], rel=0.02)
    assert (
        labels_of(classifier.classify(np.full((2, 16, 16), [[[-np.inf]], [[-31.7]]]))) == [None] * 2
    )


def test_failed_captures_in_the_training_data_do_not_make_blanks_known(exported):
    frames, labels = bars(2, 30)
    frames[:2], frames[2:4] = 0, 0.7
    assert (
        labels_of(exported(train(frames, labels, recipe=QUICK)).classify(frames[:4])) == [None] * 4
    )


def test_identical_frames_still_train(exported):
    frames, labels = bars(2, 1)
    classifier = exported(train(frames.repeat(6, axis=0), labels.repeat(6), recipe=QUICK))
    assert labels_of(classifier.classify(frames)) == list(labels)


def test_unlabelled_frames_change_the_features_but_add_no_class():
    plain = train(*bars(2, 8), recipe="fisher,steps=20")
    more = train(*bars(2, 8), recipe="fisher,steps=20", unlabelled=bars(5, 8)[0])
    assert more.names == plain.names
    assert not np.allclose(more(bars(2, 1)[0]).features, plain(bars(2, 1)[0]).features)


def test_views_change_the_autoassociators_but_not_the_features():
    plain, viewed = (train(*bars(2, 8), recipe=f"steps=10,views={n}") for n in (0, 3))
    before, after = plain(bars(2, 1)[0]), viewed(bars(2, 1)[0])
    assert np.array_equal(before.features, after.features)
    assert not np.allclose(before.errors, after.errors)


def test_validation_data_replaces_holding_out():
    model = train(*bars(2, 8), val=bars(2, 7, seed=1), recipe="steps=10")
    assert [len(each.held_out_errors) for each in model.gallery.classes.values()] == [7, 7]
    with pytest.raises(DataError, match="same classes: c002"):
        train(*bars(2, 8), val=bars(3, 7))


def test_what_cannot_work_says_why():
    frames, labels = bars(2, 4)
    with pytest.raises(DataError, match=r"at least 3 .* c001 has 2"):
        train(frames[:6], labels[:6])
    with pytest.raises(DataError, match="8 frames or clips, but 6 labels"):
        train(frames, labels[:6])
    with pytest.raises(DataError, match=r"1x16x16.*1x200x200"):
        train(frames, labels, size=200)
    with pytest.raises(DataError, match="clip 0 has 16 frames, fewer than the window's 20"):
        train(frames, labels, window=20)
    with pytest.raises(SettingError, match="between 0 and 1"):
        train(frames, labels, accept=99)
    frames[5, 0, 0] = np.inf
    with pytest.raises(DataError, match="frame 5 holds infinity"):
        train(frames, labels)


def test_the_command_lists_mixed_sizes_and_crops_them_when_told(tmp_path):
    frames, labels = bars(2, 6)
    for index, (frame, label) in enumerate(zip(frames, labels, strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        pixels = np.pad(frame * 200, index // 6 * 3).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / label / f"{index}.png")
    command = ["train", tmp_path, "-o", tmp_path / "m.kaa", "--recipe", QUICK]
    assert all(words in run(*command, code=1).stderr for words in ("16x16", "22x22", "--size"))
    result = run(*command, "--size", "16")
    assert "kind chip, scale magnitude" in result.stderr
    assert "holding out 2 for the thresholds: contiguous blocks" in result.stderr
    assert result.stdout.splitlines()[-1].startswith("held-out accuracy 100.00%")


def test_the_command_asks_whether_a_short_first_axis_is_channels(tmp_path):
    for index, (frame, label) in enumerate(zip(*bars(2, 4, (2, 16, 16)), strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        np.save(tmp_path / label / f"{index}.npy", frame)
    command = ["train", tmp_path, "-o", tmp_path / "m.kaa", "--recipe", "steps=5"]
    assert "--frame-axis none" in run(*command, code=1).stderr
    run(*command, "--frame-axis", "none")
    assert load(tmp_path / "m.kaa").intake.shape == (2, 16, 16)


def test_motion_is_learnt_from_uncut_recordings(tmp_path):
    rows = ["path,label,start,stop"]
    for seed in range(12):
        np.save(tmp_path / f"{seed}.npy", np.concatenate([clip(move, seed) for move in MOVES]))
        rows += [f"{seed}.npy,{move},{12 * i},{12 * i + 12}" for i, move in enumerate(MOVES)]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    options = "--window", WINDOW, "--recipe", QUICK, "-o", tmp_path / "m.kaa"
    run("train", tmp_path / "list.csv", *options)
    model = load(tmp_path / "m.kaa")
    assert model.kind == "range-doppler"
    assert model(np.stack([clip(move, 100)[2:-2] for move in MOVES])).nearest.tolist() == [0, 1, 2]


def test_one_hot_labels_and_a_few_missing_pixels_train():
    frames, _ = bars(3, 6)
    frames[::2, 3, 3] = np.nan
    model = train(frames, np.eye(3).repeat(6, axis=0), recipe=QUICK)
    assert (model.names, model(bars(3, 1)[0]).nearest.tolist()) == (["0", "1", "2"], [0, 1, 2])


def test_a_model_of_decibels_calls_magnitudes_unknown(exported, test_set):
    frames, labels = test_set
    classifier = exported(train(20 * np.log10(frames[::2]), labels[::2], recipe=QUICK))
    assert {d.novelty for d in classifier.classify(frames[1::2])} == {100}
    for right in (20 * np.log10(frames[1::2]), frames[1::2] * np.complex64(1j)):
        assert 100 not in {d.novelty for d in classifier.classify(right)}


def test_too_much_data_is_refused_long_before_it_is_loaded(tmp_path):
    (tmp_path / "car").mkdir()
    np.lib.format.open_memmap(tmp_path / "car/a.npy", "w+", np.float32, (655_360, 64, 64))  # sparse
    tracemalloc.start()
    assert "about 10 GiB" in run("train", tmp_path, "-o", tmp_path / "m.kaa", code=1).stderr
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 2**20


def test_the_command_prints_its_classes_and_gives_one_class_no_accuracy(tmp_path):
    np.savez(tmp_path / "a.npz", frames=bars(1, 5)[0], labels=["fence"] * 5)
    result = run("train", tmp_path / "a.npz", "-o", tmp_path / "m.kaa", "--recipe", "steps=5")
    assert "fence (5)" in result.stderr
    assert "novelty detector for the one class 'fence'" in result.stdout


def test_a_model_remembers_its_pixel_spacing_and_its_largest_frame(tmp_path):
    def write(path, pixels, spacing):
        keys = 1, 1, 0, 1, 1024, 0, 1, 1
        tags = [(33550, "d", 3, (spacing, spacing, 0)), (33922, "d", 6, [0] * 6)]
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, pixels, extratags=[*tags, (34735, "H", 8, keys)])
        return path

    frames, labels = bars(2, 5, (80, 80))
    for number, (frame, label) in enumerate(zip(frames, labels, strict=True)):
        write(tmp_path / "data" / label / f"{number}.tif", frame, 0.3)
    run("train", tmp_path / "data", "--size", 16, "--recipe", "steps=5", "-o", tmp_path / "m.kaa")
    run("export", tmp_path / "m.kaa", "-o", model := tmp_path / "m.onnx")
    run("predict", model, tmp_path / "data")
    scene = np.tile(frames[0], (2, 2))
    assert (
        "kaadar scan"
        in run("predict", model, write(tmp_path / "a.tif", scene, 0.31), code=1).stderr
    )
    run("scan", model, tmp_path / "a.tif")
    said = run("scan", model, write(tmp_path / "b.tif", scene, 0.5), code=1).stderr
    assert "0.5 x 0.5 m, but the model was trained on 0.3 x 0.3 m" in said


def test_the_number_of_threads_changes_nothing_and_is_left_as_it_was(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    (frames, labels), errors = bars(3, 40, (48, 48)), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        model = train(frames, labels, recipe="steps=10")
        assert torch.get_num_threads() == threads
        errors.append([each.held_out_errors.tolist() for each in model.gallery.learnt])
    assert errors[0] == errors[1]
