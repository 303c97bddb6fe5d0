"""The JSON in a checkpoint's header, which can be read without PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError, safe_open

from kaadar.card import Card, decode_versioned
from kaadar.errors import ModelError

KEY = "kaadar.checkpoint"
CHECKPOINT_VERSION = 1


class Description(msgspec.Struct):
    version: int
    card: Card
    parts: dict[str, Any]  # the settings of what the tensors belong to


@contextmanager
def open_checkpoint(path: str | Path, framework: str) -> Iterator[tuple[Description, Any]]:
    """Give a checkpoint's description and its open safetensors file."""
    try:
        with safe_open(path, framework) as file:
            text = (file.metadata() or {}).get(KEY)
            if text is None:
                raise ModelError("`kaadar train` did not make it")
            yield decode_versioned(text, Description, CHECKPOINT_VERSION), file
    except (OSError, ModelError) as error:
        raise ModelError(f"cannot load {path}: {error}") from error
    except (SafetensorError, KeyError, RuntimeError, msgspec.ValidationError) as error:
        raise ModelError(
            f"cannot load {path}: it is not a whole checkpoint from `kaadar train` ({error})"
        ) from error


def read_card(path: str | Path) -> Card:
    with open_checkpoint(path, "numpy") as (description, _):
        return description.card
