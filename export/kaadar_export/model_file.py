"""The exported file: the graph, its card, and the probes that a device checks at load."""

from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import onnx
import torch

from kaadar.atomic import write_atomically
from kaadar.card import CARD_KEY, PROBES_KEY, Form, Precision, Probe
from kaadar.errors import ModelError, SettingError
from kaadar.frames import Frames
from kaadar.session import INPUT, Session, open_model, open_session, probe_input
from kaadar_export.agreement import Agreement, compare
from kaadar_export.features import quantises
from kaadar_export.graph import build_graph
from kaadar_train.checkpoint import as_model, make_card
from kaadar_train.model import Model

PROBES = 4
PATTERN_VALUES = 251  # a prime, so that the pattern never lines up with a frame's rows


def export(
    model: Model | str | Path,
    path: str | Path,
    *,
    form: Form = "factored",
    precision: Precision = "int8",
) -> Agreement:
    """Write a model, or the checkpoint at a path, as ONNX; but only if the two agree."""
    if form not in get_args(Form) or precision not in get_args(Precision):
        raise SettingError(f"form is one of {get_args(Form)}, precision of {get_args(Precision)}")
    model = as_model(model)
    precision = "int8" if quantises(model.encoder, precision) else "float32"
    graph = build_graph(model, form, precision)
    session = open_session(graph.SerializeToString())

    samples = torch.cat([each.samples.float() for each in model.classes]).numpy()
    samples = samples.reshape(-1, *model.intake.input_shape)
    agreement = compare(model, session, samples, precision)
    if not agreement.holds:
        remedy = "--precision float32" if precision == "int8" else "a larger ridge in --recipe"
        raise ModelError(f"nothing was written: {agreement}. Try {remedy}")

    provenance = {**model.provenance, "form": form, "precision": precision}
    card = msgspec.structs.replace(make_card(model), provenance=provenance)
    metadata = {CARD_KEY: card, PROBES_KEY: _probes(model, session, samples)}
    onnx.helper.set_model_props(
        graph, {key: msgspec.json.encode(value).decode() for key, value in metadata.items()}
    )
    content = graph.SerializeToString()
    open_model(content)  # as a device will
    write_atomically(path, content)
    return agreement


def _probes(model: Model, session: Session, samples: Frames) -> list[Probe]:
    """Values from the data's range, shuffled: the file reveals no frame that it was trained on."""
    random = np.random.default_rng(0)
    probes = []
    for sample in random.choice(samples, PROBES):
        levels = np.quantile(sample, random.random(PATTERN_VALUES) ** 0.5)
        pattern = levels.astype("<f4").tobytes()
        (errors,) = session.run(["errors"], {INPUT: probe_input(pattern, model.intake)})
        probes.append(Probe(pattern, errors[0].tolist()))
    return probes
