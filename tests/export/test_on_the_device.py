"""Enrolling and calibrating an exported file, with no PyTorch."""

import numpy as np
import onnx
import onnxruntime
import pytest

from helpers import STORED, bars, clip, labels_of, run, without_modules
from kaadar import Classifier
from kaadar.cli import EXTRAS
from kaadar.errors import DataError, ModelError, SettingError
from kaadar_export import calibrate, enroll, export, load
from kaadar_train import save, train
from kaadar_train.simulator import simulate

NOT_IN_LEARN = ["scipy", "sklearn", *(name for name, extra in EXTRAS.items() if extra != "learn")]


def errors_of(path, frames):
    session = onnxruntime.InferenceSession(str(path))
    return session.run(["errors"], {"frames": frames[:, None]})[0]


@pytest.mark.parametrize("form", ["factored", "quadratic"])
def test_the_commands_need_only_the_learn_extra(model, chips, aircraft, tmp_path, form):
    old, more, site = (tmp_path / f"{name}.onnx" for name in ("old", "more", "site"))
    export(model, old, form=form)
    np.savez(tmp_path / "new.npz", frames=simulate("aircraft", 120, 2), labels=["aircraft"] * 120)
    np.savez(tmp_path / "site.npz", frames=chips[:50] + 0.3 * chips[50:100], labels=["car"] * 50)
    for command in (
        ["enroll", old, tmp_path / "new.npz", "-o", more],
        ["calibrate", more, tmp_path / "site.npz", "-o", site, "--force"],
    ):
        result = without_modules(NOT_IN_LEARN, *command)
        said = result.stderr.splitlines()
        if "--force" in command:  # which names each harm that it overrules
            said = [line for line in said if "made-up" not in line and "-fold" not in line]
        assert (result.returncode, len(said)) == (0, 1), result.stderr
    before, enrolled, calibrated = map(Classifier, (old, more, site))
    assert labels_of(calibrated.classify(aircraft)).count("aircraft") >= 55
    assert np.allclose(errors_of(site, chips)[:, :4], errors_of(old, chips), rtol=1e-3)
    assert enrolled.card.thresholds[:4] == before.card.thresholds
    pairs = zip(enrolled.card.thresholds, calibrated.card.thresholds, strict=True)
    assert [first == second for first, second in pairs] == [False, True, True, True, True]
    assert calibrated.card.provenance["form"] == form
    onnx.checker.check_model(onnx.load(site), full_check=True)


@pytest.mark.parametrize("count", [6, 250])
def test_the_file_learns_what_the_checkpoint_would(model, aircraft, tmp_path, count):
    export(model, tmp_path / "m.onnx", precision="float32")
    frames = simulate("aircraft", count, seed=2)
    wanted, got = (enroll(each, frames, "aircraft") for each in (model, tmp_path / "m.onnx"))
    assert got.card.thresholds == pytest.approx(wanted.card.thresholds, rel=0.01)
    assert got(aircraft).novelty == pytest.approx(wanted(aircraft).novelty, rel=0.01)
    wanted, got = (calibrate(each, aircraft, "aircraft", accept=0.9) for each in (wanted, got))
    assert got.card.thresholds == pytest.approx(wanted.card.thresholds, rel=0.01)


def test_blanks_and_frames_in_another_scale_neither_widen_a_class_nor_lift_the_guard(onnx_file):
    clean = simulate("aircraft", 120, seed=2)
    strays = np.concatenate([0 * clean[:2], 20 * np.log10(clean[:3]) + 60])
    for change, name in ((enroll, "aircraft"), (calibrate, "tank")):
        wanted, got = (change(onnx_file, each, name) for each in (clean, [*clean, *strays]))
        assert got.card.thresholds == pytest.approx(wanted.card.thresholds)
        assert got.gallery.flatness_limit == pytest.approx(wanted.gallery.flatness_limit)
        with pytest.raises(DataError, match="seem to be decibels"):
            change(onnx_file, 20 * np.log10(clean), name)
        with pytest.raises(DataError, match=f"{name} has 0"):
            change(onnx_file, 0 * clean, name)


def test_a_motion_is_enrolled(motion_file, tmp_path):
    backwards = [clip("closer", seed)[::-1] for seed in range(11)]
    export(enroll(motion_file, backwards[1:], "backwards"), tmp_path / "m.onnx")
    assert Classifier(tmp_path / "m.onnx").classify(backwards[0])[-3].label == "backwards"


@pytest.mark.parametrize("recipe", ["kaa1", "kaa2", "fisher,steps=50", "steps=30,kernel=sigmoid"])
def test_every_recipe_is_enrolled_as_through_its_checkpoint(tmp_path, recipe):
    model, (frames, _) = train(*bars(2, 12), recipe=recipe), bars(3, 20, seed=1)
    export(model, tmp_path / "m.onnx", precision="float32")
    export(enroll(tmp_path / "m.onnx", frames[40:], "new"), tmp_path / "more.onnx")
    wanted = enroll(model, frames[40:], "new")(frames).novelty
    got = [decision.novelty for decision in Classifier(tmp_path / "more.onnx").classify(frames)]
    assert got == pytest.approx(wanted, rel=0.05, abs=0.01)


def test_changing_a_file_again_and_again_neither_grows_nor_drifts(trained_file, chips, tmp_path):
    live, frames = tmp_path / "live.onnx", simulate("aircraft", 20, seed=2)
    export(trained_file, live)
    for _ in range(3):
        export(enroll(live, frames, "aircraft"), live)
        run("enroll", live, "--remove", "aircraft", "-o", live)
    assert np.array_equal(errors_of(live, chips), errors_of(trained_file, chips))
    assert live.stat().st_size == pytest.approx(trained_file.stat().st_size, abs=200)


def test_the_file_keeps_features_of_every_class_and_of_none_but_no_frame(trained_file, tmp_path):
    frames = simulate("aircraft", 20, seed=2)
    export(enroll(trained_file, frames, "aircraft"), tmp_path / "m.onnx")
    kept = load(tmp_path / "m.onnx").gallery
    for index, each in enumerate(kept.classes.values()):
        assert (kept.judge(each.features, 0).nearest == index).sum() >= 20
    assert len(kept.noise) == len(kept.decoys) == 256
    file = onnx.load(tmp_path / "m.onnx")
    stored = [*file.graph.initializer, *file.training_info[0].algorithm.initializer]
    assert max(each.dims[-1] for each in stored) < 64 * 64
    assert all(row.tobytes() not in file.SerializeToString() for row in frames[:, 32])


def test_what_cannot_be_changed_says_why(trained_file, checkpoint, tmp_path):
    def refusal(model, output, code=1):
        return run("enroll", model, "--remove", "car", "-o", tmp_path / output, code=code).stderr

    assert "export its checkpoint again" in refusal(STORED / "version-1.onnx", "m.onnx")
    assert "name it .onnx" in refusal(trained_file, "m.kaa", code=2)
    assert "name it .kaa" in refusal(checkpoint, "m.onnx", code=2)
    stripped = onnx.load(trained_file)
    stripped.ClearField("training_info")
    onnx.save(stripped, tmp_path / "stripped.onnx")
    assert "lost what enrolling needs" in refusal(tmp_path / "stripped.onnx", "m.onnx")
    with pytest.raises(SettingError, match="only its checkpoint"):
        export(trained_file, tmp_path / "m.onnx", precision="float32")
    with pytest.raises(ModelError, match="cannot become a checkpoint"):
        save(load(trained_file), tmp_path / "m.kaa")
    assert [path.name for path in tmp_path.iterdir()] == ["stripped.onnx"]
