"""`export`, and `load`, `enroll` and `calibrate` for either kind of file."""

from pathlib import Path
from typing import Any

from kaadar.classes import api
from kaadar.classes.model import Model
from kaadar.model.card import Form, Precision, is_checkpoint
from kaadar_export.agreement import Agreement
from kaadar_export.model_file import load_model, write_model


def load(path: str | Path) -> Model[Any]:
    """Open an exported file, which needs no PyTorch, or a checkpoint, which does."""
    if not is_checkpoint(path):
        return load_model(path)
    from kaadar_train.checkpoint import file

    return file.load(path)


def export(
    model: Model[Any] | str | Path,
    path: str | Path,
    *,
    form: Form | None = None,
    precision: Precision | None = None,
) -> Agreement:
    """Write a model, or the one at a path, as ONNX; but only if the two agree.

    The defaults are `factored` and, if it is exact enough, `int8`; or whatever a model from an
    exported file had.
    """
    return write_model(model if isinstance(model, Model) else load(model), path, form, precision)


enroll = api.accepting_paths(api.enroll, load)
calibrate = api.accepting_paths(api.calibrate, load)
