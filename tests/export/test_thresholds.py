"""Negatives, false alarms, sensitivities, the account of a change, and the refusal of harm."""

import json

import numpy as np
import pytest

from helpers import labels_of, nearest_of, run
from kaadar import Classifier
from kaadar.errors import DataError, HarmError, SettingError
from kaadar_export import calibrate, enroll, export, load
from kaadar_train import save, train
from kaadar_train.simulator import VEHICLES, simulate


def accepted(model, frames):
    return np.mean(model(frames).novelty <= 1)


def confusers(count, seed):
    """Tanks with a truck parked across them, which a lax model often takes for one of them."""
    return simulate("tank", count, seed) + np.rot90(simulate("truck", count, seed), axes=(1, 2))


@pytest.fixture(scope="module")
def device(trained_file):
    return load(trained_file)


@pytest.fixture(scope="module")
def lax(device):
    return calibrate(device, sensitivity=2, force=True)


@pytest.fixture
def saved(tmp_path):
    def path(name, frames):
        np.savez(tmp_path / f"{name}.npz", frames=frames)
        return tmp_path / f"{name}.npz"

    return path


def test_a_sensitivity_moves_one_class_or_all_and_1_undoes_it(trained_file, checkpoint, tmp_path):
    for path in (trained_file, checkpoint):
        first, moved = np.array(load(path).card.thresholds), tmp_path / path.name
        run("calibrate", path, "--sensitivity", "tank=1.2", "--sensitivity", 0.5, "-o", moved)
        assert load(moved).card.thresholds == pytest.approx(first * [0.5, 0.5, 1.2, 0.5])
        run("calibrate", moved, "--sensitivity", "car=1", "-o", moved)
        assert load(moved).card.thresholds == pytest.approx(first * [1, 0.5, 1.2, 0.5])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "give frames from the site"),
        ({"sensitivity": {"boat": 2}}, "no class boat"),
        ({"sensitivity": 0}, "factor from 0.01 to 100"),
        ({"sensitivity": np.nan}, "factor from 0.01 to 100"),
        ({"false_alarms": 2}, "not a percentage"),
        ({"false_alarms": 0.01}, "needs --negatives"),
        ({"false_alarms": 0.01, "negatives": np.ones((20, 64, 64))}, "give at least 99"),
    ],
)
def test_aims_that_cannot_be_met_say_why(device, options, words):
    with pytest.raises((SettingError, DataError), match=words):
        calibrate(device, **options)


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_a_rate_of_false_alarms_holds_on_new_negatives(lax, rate):
    fresh = confusers(2000, seed=4)
    assert accepted(lax, fresh) > 0.3
    bound = calibrate(lax, negatives=confusers(2000, seed=3), false_alarms=rate)
    assert rate / 4 < accepted(bound, fresh) < rate + 3 * (2 * rate / 2000) ** 0.5


def test_easy_negatives_never_raise_a_threshold_but_undo_a_stricter_rate(device):
    strict = calibrate(device, sensitivity=0.5)
    for model in (device, strict):
        eased = calibrate(model, negatives=np.ones((100, 64, 64)), false_alarms=0.02)
        assert eased.card.thresholds == pytest.approx(device.card.thresholds)


def test_thresholds_that_a_site_has_raised_give_way_first(device):
    site, negatives = simulate("aircraft", 100, seed=2), simulate("aircraft", 400, seed=3)
    rate = accepted(device, negatives) + 0.1
    free = calibrate(device, site, "tank", force=True)
    bound = calibrate(device, site, "tank", negatives=negatives, false_alarms=rate, force=True)
    (*_, low, _), (*_, middle, _), (*_, high, _) = (
        m.card.thresholds for m in (device, bound, free)
    )
    assert low < middle < high
    assert bound.card.thresholds[:2] == device.card.thresholds[:2]


def test_an_object_that_was_a_negative_becomes_a_class_once_negatives_are_removed(device, aircraft):
    frames = simulate("aircraft", 120, seed=2)
    taught = enroll(device, negatives=frames)
    assert taught.card.provenance["negatives"] == "learnt"
    with pytest.raises(HarmError, match="--remove negatives"):
        enroll(taught, frames, "aircraft")
    mended = enroll(taught, frames, "aircraft", remove="negatives")
    assert accepted(mended, aircraft) > 0.9
    assert "negatives" not in mended.card.provenance


def test_enrolled_negatives_become_unknown_and_earlier_ones_stay_so(lax, test_set, saved, tmp_path):
    export(lax, live := tmp_path / "m.onnx")
    result = run(
        "enroll", live, "--negatives", saved("a", confusers(200, 3)), "-o", live, "--force"
    )
    assert "false alarms on the negatives" in result.stdout
    run("enroll", live, "--negatives", saved("b", simulate("aircraft", 50, 3)), "-o", live)
    taught, (frames, truth) = Classifier(live), test_set
    assert (taught.card.classes, taught.card.thresholds) == (lax.card.classes, lax.card.thresholds)
    for unwanted in (confusers(100, seed=4), simulate("aircraft", 100, seed=4)):
        assert labels_of(taught.classify(unwanted)).count(None) >= 85
    assert np.mean(labels_of(taught.classify(frames)) == truth) >= 0.95
    assert list(taught.classify(frames[:1], errors=True)[0].errors) == list(VEHICLES)


def test_training_learns_negatives_and_both_files_keep_them(test_set, tmp_path):
    (frames, labels), fresh = test_set, confusers(100, seed=4)
    scene = np.random.default_rng(0).rayleigh(size=(300, 330))
    model = train(frames, labels, negatives=[*confusers(100, 3), scene], recipe="steps=150")
    assert model.names == list(VEHICLES)
    assert accepted(model, fresh) <= 0.1
    assert accepted(model, simulate("tank", 100, seed=4)) >= 0.8
    save(model, tmp_path / "m.kaa")
    export(tmp_path / "m.kaa", tmp_path / "m.onnx", precision="float32")
    for name in ("m.kaa", "m.onnx"):
        assert load(tmp_path / name)(fresh).novelty == pytest.approx(model(fresh).novelty, rel=0.01)
        assert "the negatives" in str(calibrate(tmp_path / name, false_alarms=0.1).account)


def test_a_second_name_for_a_class_is_refused_unless_forced(trained_file, saved, tmp_path):
    out = tmp_path / "m.onnx"
    command = ["enroll", trained_file, saved("a", simulate("tank", 200, 5)), "--label", "twin"]
    refusal = run(*command, "-o", out, code=1)
    assert "tank as twin" in refusal.stdout
    assert all(words in refusal.stderr for words in ("tank would fall", "old name", "--force"))
    assert not out.exists()
    run(*command, "-o", out, "--force")
    assert "twin" in Classifier(out).card.classes


def test_negatives_that_show_a_class_are_refused(device):
    with pytest.raises(HarmError, match="tank would fall"):
        enroll(device, negatives=simulate("tank", 200, seed=5))


def test_calibrating_on_another_object_is_refused_and_points_to_enrolling(device, aircraft):
    with pytest.raises(HarmError, match=r"% wrong.* `kaadar enroll`"):
        calibrate(device, np.tile(aircraft, (4, 1, 1)), np.repeat(list(VEHICLES), len(aircraft)))


def test_the_account_does_not_flatter_a_new_class(device):
    more = enroll(device, simulate("aircraft", 120, seed=2), "aircraft")
    verdicts, outputs = more.account.after.classes["aircraft"], more(simulate("aircraft", 200, 6))
    right = np.mean((outputs.nearest == 4) & (outputs.novelty <= 1))
    assert 0.8 < verdicts.right / verdicts.examples <= right + 0.02
    assert "aircraft: right" in str(more.account)


def test_confidence_is_low_just_where_two_classes_both_accept(device, test_set, tmp_path):
    export(enroll(device, simulate("tank", 200, 5), "twin", force=True), tmp_path / "m.onnx")
    twins, (frames, truth) = Classifier(tmp_path / "m.onnx"), test_set
    tanks = twins.classify(simulate("tank", 200, seed=6))
    assert 0.2 < nearest_of(tanks).count("tank") / 200 < 0.8
    assert np.mean([each.confidence for each in tanks]) < 0.75
    assert np.median([each.confidence for each in twins.classify(frames[truth != "tank"])]) > 0.97


def test_eval_counts_false_alarms_on_every_tile_of_a_scene(trained_file, trained, saved, test_set):
    frames, labels = test_set
    scene = np.random.default_rng(0).rayleigh(0.12, (320, 384))
    scene[64:128, 128:192] = tank = frames[labels == "tank"][3]
    assert trained.classify(tank[None])[0].label == "tank"
    data = saved("data", frames)
    np.savez(data, frames=frames, labels=labels)
    command = ["eval", trained_file, data, "--negatives", saved("scene", scene[None])]
    summary = json.loads(run(*command, "--json").stdout)
    assert (summary["negatives"], summary["false_alarms"]) == (30, pytest.approx(1 / 30))
    assert run(*command[:2], *command[3:]).stdout == "false alarms  3.33%  of 30 negatives\n"


def test_a_sites_frames_may_not_double_a_threshold_unless_negatives_show_the_effect(
    onnx_file, chips
):
    unlike = chips[:50] + chips[50:100]
    with pytest.raises(HarmError, match=r"threshold of car would rise \d+\.\d-fold"):
        calibrate(onnx_file, unlike, "car")
    checked = calibrate(onnx_file, unlike, "car", negatives=confusers(40, seed=6), force=True)
    assert not checked.account.widened


def test_frames_that_another_class_takes_do_not_open_their_own_to_noise(device):
    hard = np.concatenate([simulate("car", 70, seed=2), simulate("truck", 30, seed=2)])
    moved = calibrate(device, hard, "car", force=True)
    assert moved.account.after.false_alarms["noise"] < 0.01
    assert np.mean(moved(hard[:70]).novelty <= 1) > 0.9
    assert moved.card.thresholds[0] < 2 * device.card.thresholds[0]


def test_calibrating_says_why_a_gestures_threshold_stays(gesture_file, tmp_path):
    result = run("calibrate", gesture_file, "--accept", 0.8, "-o", tmp_path / "m.onnx")
    assert "never fitted below 0.5" in result.stderr
    assert set(Classifier(tmp_path / "m.onnx").card.thresholds) == {0.5}
