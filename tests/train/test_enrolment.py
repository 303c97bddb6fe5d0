import numpy as np
import pytest

from helpers import clip, labels_of, run
from kaadar import Classifier
from kaadar.classes.thresholds import set_thresholds
from kaadar.errors import DataError, SettingError
from kaadar_export import export
from kaadar_train import calibrate, enroll, load
from kaadar_train.simulator import VEHICLES, simulate


def test_a_new_class_is_recognised_and_the_others_do_not_change(
    model, trained, chips, aircraft, tmp_path
):
    export(enroll(model, simulate("aircraft", 120, seed=2), "aircraft"), tmp_path / "more.onnx")
    enrolled = Classifier(tmp_path / "more.onnx")
    assert labels_of(enrolled.classify(aircraft)).count("aircraft") >= 55
    assert enrolled.card.thresholds[:4] == trained.card.thresholds
    pairs = zip(*(each.classify(chips, errors=True) for each in (trained, enrolled)), strict=True)
    for before, after in pairs:
        assert {name: after.errors[name] for name in VEHICLES} == pytest.approx(
            before.errors, rel=1e-3
        )


def test_five_frames_give_a_threshold_that_keeps_noise_out(model, aircraft):
    enrolled = enroll(model, simulate("aircraft", 5, seed=2), "aircraft")
    outputs = enrolled(aircraft)
    assert ((outputs.nearest == 4) & (outputs.novelty <= 1)).mean() >= 0.5
    assert (enrolled(np.random.default_rng(0).rayleigh(size=(100, 64, 64))).novelty > 1).all()


def test_the_command_replaces_and_removes(checkpoint, aircraft, tmp_path):
    np.save(tmp_path / "new.npy", aircraft)
    options = ["--label", "car", "--remove", "tank", "-o", tmp_path / "m.kaa"]
    assert (
        "replaced  car\nremoved   tank"
        in run("enroll", checkpoint, tmp_path / "new.npy", *options).stdout
    )
    changed = load(tmp_path / "m.kaa")
    assert changed.names == ["car", "carrier", "truck"]
    assert (changed(aircraft).nearest == 0).all()


def test_removing_needs_a_class_that_exists_and_leaves_one(model):
    with pytest.raises(SettingError, match="cannot remove boat"):
        enroll(model, remove=["boat"])
    with pytest.raises(SettingError, match="one left over"):
        enroll(model, remove=model.names)


def test_a_motion_is_enrolled_from_clips(motion_model, tmp_path):
    backwards = [clip("closer", seed)[::-1] for seed in range(11)]
    export(enroll(motion_model, backwards[1:], "backwards"), tmp_path / "m.onnx")
    assert Classifier(tmp_path / "m.onnx").classify(backwards[0])[-3].nearest == "backwards"


@pytest.mark.parametrize("accept", [0.8, 0.95])
def test_calibrating_on_site_gives_the_stated_share_there(model, accept):
    def on_site(seed):
        frames = np.concatenate([simulate(name, 150, seed) for name in VEHICLES])
        return frames + np.random.default_rng(seed).rayleigh(0.15, frames.shape)

    site = calibrate(model, on_site(5), np.repeat(list(VEHICLES), 150), accept=accept, force=True)
    assert (site(on_site(6)).novelty <= 1).mean() == pytest.approx(accept, abs=0.05)


def test_calibrating_touches_only_the_classes_given(checkpoint, model, chips, tmp_path):
    np.savez(tmp_path / "site.npz", frames=chips[:50] + 0.3 * chips[50:100], labels=["car"] * 50)
    run("calibrate", checkpoint, tmp_path / "site.npz", "-o", tmp_path / "m.kaa", "--force")
    pairs = zip(model.card.thresholds, load(tmp_path / "m.kaa").card.thresholds, strict=True)
    assert [old == new for old, new in pairs] == [False, True, True, True]
    with pytest.raises(DataError, match="none of boat"):
        calibrate(model, chips[:5], ["boat"] * 5)


@pytest.mark.parametrize("frames", [3, 40])
def test_tight_and_loose_classes_each_accept_their_share(frames):
    random, centres, accepted = np.random.default_rng(0), np.log([0.01, 1, 100]), []
    for _ in range(300):
        held_out, new = np.exp(centres[:, None] + 0.5 * random.normal(size=(2, 3, frames)))
        thresholds = set_thresholds(list(held_out), [np.inf] * 3, 0.9, least=1e-9)
        accepted.append((new <= np.array(thresholds)[:, None]).mean(axis=1))
    assert np.mean(accepted, axis=0) == pytest.approx([0.9] * 3, abs=0.04)


def test_a_threshold_accepts_its_share_and_varies_little_with_the_held_out_frames():
    random = np.random.default_rng(0)
    draws = np.exp(0.3 * random.gumbel(size=(200, 400)))
    found = np.array([set_thresholds([each], [np.inf], 0.99, least=1e-9)[0] for each in draws])
    assert np.mean(draws.ravel() <= np.median(found)) == pytest.approx(0.99, abs=0.002)
    by_rank = np.quantile(draws, 0.99, axis=1, method="weibull")  # which also accepts 99%
    assert np.log(found).std() < 0.85 * np.log(by_rank).std()
