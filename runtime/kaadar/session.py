"""A model file opened in onnxruntime. This is the only import of that library."""

import os
from collections.abc import Callable
from typing import TypeAlias

import msgspec
import numpy as np

from kaadar.card import CARD_KEY, CARD_VERSION, PROBES_KEY, Card, Intake, Probe, decode_versioned
from kaadar.errors import ModelError
from kaadar.frames import Array, Frames

# Only the variable acts early enough: the import itself starts the telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Session: TypeAlias = onnxruntime.InferenceSession

INPUT = "frames"
PROBE_TOLERANCE = 0.02


def open_session(graph: bytes) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # pools spin while idle
    options.log_severity_level = 4  # failures come back as exceptions
    return Session(graph, options, providers=["CPUExecutionProvider"])


def runner(session: Session) -> Callable[[list[str], dict[str, Frames], None], list[Array]]:
    """The session's `run`, as fast as it can be called."""
    # Freeing one large block makes glibc keep blocks of a batch's size from then on. Otherwise it
    # hands them back to the kernel after every batch, and the page faults halve the rate.
    np.empty(2**23, np.uint8)
    return getattr(session, "_sess", session).run  # past a wrapper whose checks `prepare` repeats


def probe_input(pattern: bytes, intake: Intake) -> Frames:
    return np.resize(np.frombuffer(pattern, np.float32), (1, *intake.input_shape))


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
