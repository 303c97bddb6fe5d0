"""The exported file: the graph, its card, its probes, and what enrolling needs."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np
import onnx

from kaadar.atomic import write_atomically
from kaadar.classes.model import Encoder, Model
from kaadar.errors import ModelError, SettingError
from kaadar.model.card import CARD_KEY, LAST_CHANGE, PROBES_KEY, Form, Intake, Precision, Probe
from kaadar.model.frames import Frames, as_float32
from kaadar.model.session import INPUT, Session, open_model, open_session, probe_input, read_model
from kaadar_export.agreement import Agreement, compare
from kaadar_export.classes.graph import compile_classes
from kaadar_export.classes.stored import GALLERY_KEY, StoredGallery, restore, store
from kaadar_export.halves import GraphEncoder, encoder_half, join

log = logging.getLogger("kaadar.export")

PROBES = 4
PATTERN_VALUES = 251  # a prime, so that the pattern never lines up with a frame's rows


def write_model(
    model: Model[Any], path: str | Path, form: Form | None, precision: Precision | None
) -> Agreement:
    """Write a model as ONNX, but only if the graph agrees with it."""
    form = form or model.provenance.get("form", "factored")
    if form not in get_args(Form) or precision not in (None, *get_args(Precision)):
        raise SettingError(f"form is one of {get_args(Form)}, precision of {get_args(Precision)}")
    encoder = _as_graph(model.encoder, precision)
    file = join(encoder.graph, compile_classes(model.gallery, form))
    session = open_session(file.SerializeToString())

    inputs = _inputs_to_check(model)
    # An encoder that was a graph already is compared with itself, so int8 is no excuse.
    rounding = "float32" if encoder is model.encoder else encoder.precision
    agreement = compare(model, session, inputs, rounding)
    if not agreement.holds and rounding == "int8" and precision is None:
        log.info("int8 is too coarse for this model, so it stays float32")
        return write_model(model, path, form, "float32")
    if not agreement.holds:
        remedy = "--precision float32" if rounding == "int8" else "a larger ridge in --recipe"
        raise ModelError(f"nothing was written: {agreement}. Try {remedy}")

    provenance = {**model.provenance, "form": form, "precision": encoder.precision}
    description, arrays = store(model.gallery)
    metadata = {
        CARD_KEY: replace(model, provenance=provenance).card,
        PROBES_KEY: _probes(model.intake, session, inputs),
        GALLERY_KEY: description,
    }
    onnx.helper.set_model_props(
        file, {key: msgspec.json.encode(value).decode() for key, value in metadata.items()}
    )
    # ONNX has this place for what only further learning needs, and runtimes pass over it.
    in_graph = {each.name for each in file.graph.initializer}
    file.training_info.add().algorithm.initializer.extend(
        onnx.numpy_helper.from_array(values, name)
        for name, values in arrays.items()
        if name not in in_graph
    )
    content = file.SerializeToString()
    open_model(content)  # as a device will
    write_atomically(path, content)
    return agreement


def load_model(path: str | Path) -> Model[GraphEncoder]:
    content, _, card = read_model(path)
    if card.version < 2:
        raise ModelError(
            f"{path} has model format 1, which lacks what enrolling and calibrating need; "
            "export its checkpoint again (kaadar export model.kaa -o model.onnx), which adds that"
        )
    file = onnx.load_from_string(content)
    metadata = {each.key: each.value for each in file.metadata_props}
    try:
        tensors = [*file.graph.initializer, *file.training_info[0].algorithm.initializer]
        arrays = {each.name: onnx.numpy_helper.to_array(each) for each in tensors}
        stored = msgspec.json.decode(metadata[GALLERY_KEY], type=StoredGallery)
        gallery, precision = restore(stored, arrays, card), card.provenance["precision"]
    except (LookupError, ValueError, msgspec.DecodeError) as error:
        raise ModelError(
            f"{path} has lost what enrolling needs, as happens when another tool rewrites it; "
            "export its checkpoint again"
        ) from error
    intake = msgspec.convert(card, Intake, from_attributes=True)
    probes = msgspec.json.decode(metadata[PROBES_KEY], type=list[Probe])
    patterns = np.concatenate([probe_input(probe.pattern, intake) for probe in probes])
    encoder = GraphEncoder(encoder_half(file.graph), intake, precision)
    provenance = {key: fact for key, fact in card.provenance.items() if key != LAST_CHANGE}
    # The file has no real frames, so until some are enrolled its probes stand in for them.
    return Model(card.kind, encoder, gallery, card.patience, provenance, {"": patterns})


def _as_graph(encoder: Any, precision: Precision | None) -> GraphEncoder:
    if not isinstance(encoder, GraphEncoder):
        from kaadar_export.encoder.graph import compile_encoder  # the one part that needs PyTorch

        return compile_encoder(encoder, precision or "int8")
    if precision not in (None, encoder.precision):
        raise SettingError(f"the file is {encoder.precision}; only its checkpoint can change that")
    return encoder


def _inputs_to_check(model: Model[Encoder]) -> Frames:
    shape = model.intake.input_shape
    return np.concatenate([as_float32(own).reshape(-1, *shape) for own in model.samples.values()])


def _probes(intake: Intake, session: Session, samples: Frames) -> list[Probe]:
    """Values from the data's range, shuffled: the file reveals no frame that it was trained on."""
    random = np.random.default_rng(0)
    probes = []
    for sample in random.choice(samples, PROBES):
        levels = np.quantile(sample, random.random(PATTERN_VALUES) ** 0.5)
        pattern = levels.astype("<f4").tobytes()
        (errors,) = session.run(["errors"], {INPUT: probe_input(pattern, intake)})
        probes.append(Probe(pattern, errors[0].tolist()))
    return probes
