import itertools
import json

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch

from helpers import bars, run
from kaadar import Classifier
from kaadar.classes.autoassociators import quadratic_form
from kaadar.errors import ModelError
from kaadar.model.session import open_session
from kaadar_export import export, model_file
from kaadar_train import enroll, load, save, train


def outputs(path, frames):
    session = open_session(path.read_bytes())
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, {"frames": frames[:, None]}), strict=True))


def constants(path):
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "Constant"]
    return [onnx.numpy_helper.to_array(node.attribute[0].t) for node in nodes]


def test_equations_10_and_12_the_factored_form_and_both_graphs_are_one_function(
    model, chips, aircraft, tmp_path
):
    frames = np.concatenate([chips[::10], aircraft[::10]])
    x = torch.from_numpy(model(frames).features).double()
    errors = []
    for each in model.gallery.classes.values():
        fitted = each.autoassociator
        k, gram = (
            torch.from_numpy(fitted.kernel(samples, fitted.prototypes))
            for samples in (x.numpy(), fitted.prototypes)
        )
        projection, anchors, readout = map(
            torch.tensor, (fitted.polynomial.projection, fitted.polynomial.anchors, fitted.readout)
        )
        centring = torch.eye(len(gram)).double() - 1 / len(gram)
        a_j, k_m = projection.T @ centring, -centring @ gram.mean(dim=1)
        alpha = k @ a_j.T + projection.T @ k_m  # equation 11

        w = torch.einsum("km,md,lm->dkl", anchors, readout, anchors)
        beta, c = 2 * (anchors @ readout).T, readout.sum(dim=0)
        equation_10 = torch.einsum("nk,dkl,nl->nd", alpha, w, alpha) + alpha @ beta.T + c

        a_m = projection.T @ k_m
        table_1 = (a_j.T @ w @ a_j, 2 * a_m @ w @ a_j + beta @ a_j, a_m @ w @ a_m + beta @ a_m + c)
        w_q, beta_q, c_q = map(torch.tensor, quadratic_form(fitted.polynomial, fitted.readout))
        for ours, theirs in zip((w_q, beta_q, c_q), table_1, strict=True):
            assert torch.allclose(ours, theirs, atol=1e-8)
        equation_12 = torch.einsum("ni,dij,nj->nd", k, w_q, k) + k @ beta_q.T + c_q

        assert torch.allclose(equation_10, equation_12, atol=1e-8)
        assert np.allclose(equation_10, fitted.reconstruct(x.numpy()), atol=1e-8)
        errors.append((equation_10 - x).square().sum(dim=1))
    for form in ("factored", "quadratic"):
        export(model, tmp_path / "m.onnx", form=form, precision="float32")
        got = outputs(tmp_path / "m.onnx", frames)
        assert np.allclose(got["errors"], torch.stack(errors, dim=1), rtol=2e-3)
        assert np.allclose(got["features"], x, atol=1e-4)


@pytest.mark.parametrize(
    ("features", "kaa", "kernel", "prototypes"),
    list(
        itertools.product(
            ["none", "information", "grid"],
            "12",
            ["gaussian", "polynomial", "sigmoid"],
            ["all", "6"],
        )
    ),
)
def test_every_combination_exports_to_the_same_function(
    tmp_path, features, kaa, kernel, prototypes
):
    layers = "4-2" if features == "grid" else "32-16"
    recipe = f"kaa{kaa},{features=!s},{kernel=!s},{prototypes=!s},{layers=!s},steps=15"
    frames, labels = bars(3, 14)
    model = train(frames[3:], labels[3:], recipe=recipe)  # classes of unequal size need padding
    wanted = model(frames)
    for form in ("factored", "quadratic"):
        export(model, tmp_path / "m.onnx", form=form)
        assert np.mean(outputs(tmp_path / "m.onnx", frames)["nearest"] == wanted.nearest) > 0.9
        export(model, tmp_path / "m.onnx", form=form, precision="float32")
        errors, least = outputs(tmp_path / "m.onnx", frames)["errors"], min(model.card.thresholds)
        assert np.allclose(errors, wanted.errors, rtol=0.02, atol=0.02 * least)


@pytest.mark.parametrize("kind", ["range-doppler", "image"])
@pytest.mark.parametrize("window", [5, 9, 16, 19, 35])
def test_windows_of_any_length_export_alike_and_count_their_newest_frame(tmp_path, window, kind):
    clips = np.random.default_rng(0).random((8, 40, 2, 9, 40))
    model = train(clips, np.arange(8) // 4, window=window, kind=kind, recipe="steps=5")
    export(model, tmp_path / "m.onnx", precision="float32")
    decisions = Classifier(tmp_path / "m.onnx").classify(clips[:, :window])
    assert [d.novelty for d in decisions] == pytest.approx(
        model(clips[:, :window]).novelty, rel=0.01
    )
    changed = np.concatenate([clips[:, : window - 1], 9 * clips[:, -1:] ** 4], axis=1)
    assert np.abs(model(changed).features - model(clips[:, :window]).features).max() > 1e-3


def test_raw_frames_far_from_the_origin_do_not_cancel(tmp_path):
    frames, labels = bars(3, 14)
    assert export(train(frames + 50, labels, recipe="kaa2"), tmp_path / "m.onnx").difference < 1e-3


def test_the_file_is_small_standard_and_safe_without_vnni(trained_file):
    graph = onnx.load(trained_file)
    onnx.checker.check_model(graph, full_check=True)
    assert trained_file.stat().st_size < 1e6
    assert graph.ir_version == 8
    assert [(each.domain, each.version) for each in graph.opset_import] == [("", 17)]
    names = [each.name for each in graph.graph.output]
    assert names == ["nearest", "novelty", "errors", "features", "confidence"]
    (weights,) = [array for array in constants(trained_file) if array.dtype == np.int8]
    assert np.abs(weights).max() == 63


def test_a_frame_pays_for_few_nodes_however_many_classes(model, trained_file, tmp_path):
    def nodes_that_run(path):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(tmp_path / "folded.onnx")
        onnxruntime.InferenceSession(str(path), options)
        return len(onnx.load(tmp_path / "folded.onnx").graph.node)

    export(enroll(model, remove="car"), tmp_path / "fewer.onnx")
    assert nodes_that_run(trained_file) == nodes_that_run(tmp_path / "fewer.onnx") <= 37
    others = ["nearest", "novelty", "errors", "features"]
    onnx.utils.extract_model(str(trained_file), str(tmp_path / "plain.onnx"), ["frames"], others)
    assert nodes_that_run(tmp_path / "plain.onnx") <= 34  # all but the confidence


def test_far_frames_make_no_denormal_kernel_values(tmp_path):
    frames, labels = bars(2, 10)
    export(train(frames, labels, recipe="kaa2"), tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx")
    products, _ = [node.output[0] for node in graph.graph.node if node.op_type == "Exp"]
    graph.graph.output.append(onnx.ValueInfoProto(name=products))
    far = (frames[0] + np.linspace(0, 9, 200, dtype=np.float32)[:, None, None])[:, None]
    assert open_session(graph.SerializeToString()).run([products], {"frames": far})[0].min() > 1e-14


def test_a_huge_quadratic_form_is_refused_with_its_size(tmp_path):
    with pytest.raises(ModelError, match=r"would take \d+ MiB"):
        export(train(*bars(2, 400), recipe="kaa2"), tmp_path / "m.onnx", form="quadratic")
    assert list(tmp_path.iterdir()) == []


def test_by_default_float32_stands_in_where_int8_is_too_coarse(model, tmp_path, monkeypatch):
    monkeypatch.setattr("kaadar_export.encoder.quantising.WEIGHT_LEVELS", 1)
    assert export(model, tmp_path / "m.onnx").difference < 0.01
    assert Classifier(tmp_path / "m.onnx").card.provenance["precision"] == "float32"


def test_a_graph_that_disagrees_is_not_written(model, tmp_path, monkeypatch):
    monkeypatch.setattr("kaadar_export.encoder.quantising.WEIGHT_LEVELS", 1)
    (tmp_path / "m.onnx").write_text("the old model")
    with pytest.raises(ModelError, match="nothing was written"):
        export(model, tmp_path / "m.onnx", precision="int8")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old model"]


def _without_the_guard(node):
    if node.op_type == "Where" and "novelty" in node.output:
        node.input[2] = node.input[1]


def _farthest_for_nearest(node):
    if node.op_type == "ArgMin":
        node.op_type = "ArgMax"


@pytest.mark.parametrize("trained_model", ["model", "motion_model"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [(_without_the_guard, "blank frames pass"), (_farthest_for_nearest, "class of 0 of")],
)
def test_the_check_catches_a_damaged_graph(
    request, tmp_path, monkeypatch, trained_model, damage, cause
):
    sound = model_file.compile_classes

    def damaged(*arguments):
        graph = sound(*arguments)
        for node in graph.node:
            damage(node)
        return graph

    monkeypatch.setattr(model_file, "compile_classes", damaged)
    with pytest.raises(ModelError, match=cause):
        export(request.getfixturevalue(trained_model), tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_gives_back_the_same_model(model, checkpoint, chips):
    for before, after in zip(model(chips), load(checkpoint)(chips), strict=True):
        assert before is after is None or np.allclose(before, after, rtol=1e-5, atol=1e-5)


def test_the_commands_export_and_show_the_card(checkpoint, tmp_path):
    assert (
        "agree on the class of 32 of 32"
        in run("export", checkpoint, "-o", tmp_path / "m.onnx").stdout
    )
    stored, exported = (
        json.loads(run("inspect", p, "--json").stdout) for p in (checkpoint, tmp_path / "m.onnx")
    )
    assert stored["thresholds"] == exported["thresholds"]
    assert (exported["shape"], exported["provenance"]["precision"]) == ([1, 64, 64], "int8")
    assert "overwrite" in run("export", checkpoint, "-o", checkpoint, code=2).stderr


def test_the_same_checkpoint_always_gives_the_same_file(checkpoint, tmp_path):
    for name in "abcde":
        export(checkpoint, tmp_path / name)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_a_bad_checkpoint_is_named(checkpoint, onnx_file, tmp_path):
    (tmp_path / "cut.kaa").write_bytes(checkpoint.read_bytes()[:-9])
    safetensors.torch.save_file(
        {"x": torch.ones(1)}, tmp_path / "new.kaa", {"kaadar.checkpoint": '{"version": 99}'}
    )
    safetensors.torch.save_file({"x": torch.ones(1)}, tmp_path / "foreign.kaa")
    causes = {
        "cut.kaa": "not a whole",
        "new.kaa": "version 99",
        "foreign.kaa": "did not make",
        onnx_file: "not a whole",
    }
    for name, cause in causes.items():
        assert cause in run("export", tmp_path / name, "-o", tmp_path / "m.onnx", code=1).stderr


def test_motion_is_exported_in_integers_also_from_its_checkpoint(motion_model, tmp_path):
    save(motion_model, tmp_path / "m.kaa")
    assert export(load(tmp_path / "m.kaa"), tmp_path / "m.onnx").difference < 0.05
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert [node.op_type for node in graph.node if "Conv" in node.op_type] == ["QLinearConv"] * 3
