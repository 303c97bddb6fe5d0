"""A model file opened in onnxruntime. This is the only import of that library."""

import os
from pathlib import Path
from typing import TypeAlias

import msgspec
import numpy as np

from kaadar.errors import ModelError
from kaadar.lfs import lfs_cause
from kaadar.model.card import (
    CARD_KEY,
    CARD_VERSION,
    PROBES_KEY,
    Card,
    Intake,
    Probe,
    decode_versioned,
)
from kaadar.model.frames import Frames

# Only the variable acts early enough: the import itself starts the telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Session: TypeAlias = onnxruntime.InferenceSession

INPUT = "frames"
CONFIDENCE_NODES = Path(__file__).with_name("confidence.pb")
PROBE_TOLERANCE = 0.02  # well above how differently processors round


def open_session(graph: bytes) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # pools spin while idle
    options.log_severity_level = 4  # failures come back as exceptions
    return Session(graph, options, providers=["CPUExecutionProvider"])


def probe_input(pattern: bytes, intake: Intake) -> Frames:
    return np.resize(np.frombuffer(pattern, np.float32), (1, *intake.input_shape))


def read_model(path: str | Path) -> tuple[bytes, Session, Card]:
    try:
        content = Path(path).read_bytes()
        return content, *open_model(content)
    except OSError as error:
        raise ModelError(f"cannot load {path}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {lfs_cause(path) or error}") from error


def open_model(content: bytes) -> tuple[Session, Card]:
    """Open a model file, and prove that it computes here what it computed at export."""
    try:
        session = open_session(content)
        metadata = session.get_modelmeta().custom_metadata_map
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(
            "it is not a whole ONNX file (a checkpoint needs `kaadar export` first): "
            f"{str(error)[:200]}"
        ) from error
    if CARD_KEY not in metadata:
        raise ModelError("it has no kaadar card, so `kaadar export` did not make it")
    card = decode_versioned(metadata[CARD_KEY], Card, CARD_VERSION)
    try:
        if all(each.name != "confidence" for each in session.get_outputs()):
            del session  # first, so that the next one reuses its memory
            # Protobuf merges messages that follow each other, so this adds to the file's graph.
            session = open_session(content + CONFIDENCE_NODES.read_bytes())
        probes = msgspec.json.decode(metadata[PROBES_KEY], type=list[Probe])
        passed = bool(probes) and all(_passes(session, card, probe) for probe in probes)
    except Exception as error:
        raise ModelError(f"its self-check cannot run: {str(error)[:200]}") from error
    if not passed:
        raise ModelError(
            "it fails its self-check: the file is damaged, or this processor computes it "
            "differently (then export with --precision float32)"
        )
    return session, card


def _passes(session: Session, card: Card, probe: Probe) -> bool:
    (errors,) = session.run(["errors"], {INPUT: probe_input(probe.pattern, card)})
    return errors.shape == (1, len(card.classes)) and np.allclose(
        errors[0], probe.errors, rtol=PROBE_TOLERANCE, atol=1e-4
    )
