"""The JSON in a checkpoint's header, which can be read without PyTorch.

These names are the stored format. They stay as they are when the code's own names change.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
from safetensors import SafetensorError, safe_open

from kaadar.classes.settings import KernelName
from kaadar.errors import ModelError
from kaadar.lfs import lfs_cause
from kaadar.model.card import Card, Intake, decode_versioned
from kaadar.model.confidence import USUAL_SHARPNESS

KEY = "kaadar.checkpoint"
CHECKPOINT_VERSION = 2  # the first keeps no features of its classes


class StoredPreprocessing(msgspec.Struct):
    intake: Intake
    pool: tuple[int, int, int]
    gains: tuple[float, ...]
    raw: bool
    guards_skew: bool = False
    skipped: int = 0


class StoredArchitecture(msgspec.Struct):
    map_shape: tuple[int, int, int]
    layers: tuple[int, ...]
    activation: Literal["relu", "tanh"]
    unit_length: bool
    filters: int
    stride: int
    temporal: tuple[int, ...] = ()


class StoredKernel(msgspec.Struct):
    name: KernelName
    width: float
    degree: int


class Parts(msgspec.Struct):
    """The settings of what the tensors belong to."""

    recipe: dict[str, Any]  # by the names that `--recipe` takes
    preprocessing: StoredPreprocessing
    architecture: StoredArchitecture
    widest_range: tuple[float, float]
    kernel: StoredKernel
    flatness_limits: list[float]
    has_no_class: bool = False  # its tensors follow those of the classes
    sensitivities: dict[str, float] = {}
    sharpness: float = USUAL_SHARPNESS
    peaks: tuple[float, ...] = ()


class Header(msgspec.Struct):
    version: int
    card: Card
    parts: Parts


@contextmanager
def open_checkpoint(path: str | Path) -> Iterator[tuple[Header, Any]]:
    """Give a checkpoint's header and its open safetensors file."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(KEY)
            if text is None:
                raise ModelError("`kaadar train` did not make it")
            yield decode_versioned(text, Header, CHECKPOINT_VERSION), file
    except (OSError, ModelError) as error:
        raise ModelError(f"cannot load {path}: {error}") from error
    except (SafetensorError, LookupError, RuntimeError, ValueError) as error:
        cause = lfs_cause(path) or f"it is not a whole checkpoint from `kaadar train` ({error})"
        raise ModelError(f"cannot load {path}: {cause}") from error


def read_card(path: str | Path) -> Card:
    with open_checkpoint(path) as (header, _):
        return header.card
