"""Changing the served model with the code of `enroll` and `calibrate`, and undoing that.

Each model that the page writes names the one before it, and both are kept under their ids. The
earlier one is on the disk before the served file is replaced, so no crash can lose it.
"""

import logging
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kaadar.atomic import write_atomically
from kaadar.classes.calibrating import Aims, recalibrate
from kaadar.classes.enrolling import enroll_classes
from kaadar.classes.holdout import FEWEST_EXAMPLES
from kaadar.classes.labelled import NO_CLASS
from kaadar.classes.model import Model
from kaadar.cli import MODEL_FILES
from kaadar.errors import HarmError, ModelError, SettingError
from kaadar.model.card import LAST_CHANGE, Card
from kaadar.model.scorer import model_id
from kaadar.text import some
from kaadar.web.examples import Example, data_set
from kaadar.web.settings import PAGE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    what: str
    model: Model[Any]
    earlier: str  # the id of the file that it was made from


class Workshop:
    """Its methods take seconds, so they run on another thread, one at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self._history = path, path.with_name(f"{path.name}.history")
        self._can_learn = all(find_spec(name) for name in ("onnx", "spox"))

    def obstacle(self, card: Card) -> str | None:
        """Why the model cannot be changed here, if it cannot."""
        folders = {self.path.parent, self.path.resolve().parent}
        if not self._can_learn:
            return 'Teaching needs the learn extra on the device: pip install ".[learn]"'
        if card.version < 2:
            return "This model file is too old to be taught. Export its checkpoint again"
        if not all(map(_is_writable, (self.path, *folders))):
            return f"The model cannot be changed, because {self.path} or its folder is read-only"
        return None

    def teach(self, name: str | None, is_gesture: bool, examples: Sequence[Example]) -> Change:
        """Add examples to a class, new or not; or, with no name, to what is no class."""
        model, earlier = self._open()
        if name is None:
            # One frame is enough to say "not this", though holding out wants three.
            examples = [*examples] * (FEWEST_EXAMPLES if len(examples) < FEWEST_EXAMPLES else 1)
            negatives = data_set(examples, NO_CLASS, model.intake, are_repetitions=False)
            new = enroll_classes(model, None, negatives, (), 0, {})
            return Change("learning what is nothing", new, earlier)
        data = data_set(examples, name, model.intake, is_gesture)
        told = {name: is_gesture} if model.intake.profiled else {}
        new = enroll_classes(model, data, None, (), 0, told, extend=True)
        return Change(f"teaching {name}", new, earlier)

    def remove(self, name: str) -> str:
        model, earlier = self._open()
        if model.names == [name]:
            raise SettingError("a model's last class cannot be removed")
        new = enroll_classes(model, None, None, [name], 0, {})
        return self.write(Change(f"removing {name}", new, earlier))

    def tune(self, name: str, sensitivity: float) -> str:
        model, earlier = self._open()
        new = recalibrate(model, None, None, Aims(sensitivity={name: sensitivity}))
        return self.write(Change(f"setting {name} to {sensitivity:.2g}", new, earlier))

    def write(self, change: Change) -> str:
        """Put a harmless change in the served file's place, and give the new file's id."""
        if change.model.account and (harms := change.model.account.harms):
            raise HarmError(f"the change was not made, because {some(harms, 4)}")
        if self._keep(self.path.read_bytes()) != change.earlier:
            raise ModelError("the model has been replaced meanwhile; let it learn again")
        note = {"what": change.what, "earlier": change.earlier}
        model = replace(change.model, provenance={**change.model.provenance, LAST_CHANGE: note})
        draft = self._history / ".draft"
        import_module(MODEL_FILES).export(model, draft)
        content = draft.read_bytes()
        draft.unlink()
        return self._serve(content, change.what)

    def can_undo(self, card: Card) -> bool:
        return (earlier := self._earlier(card)) is not None and earlier.exists()

    def undo(self, card: Card, current: str) -> str:
        if not ((earlier := self._earlier(card)) and earlier.exists()):
            raise SettingError("there is no change to undo")
        if model_id(self.path.read_bytes()) != current:
            raise ModelError("the model has been replaced meanwhile")
        return self._serve(earlier.read_bytes(), f"undoing {card.provenance[LAST_CHANGE]['what']}")

    def _open(self) -> tuple[Model[Any], str]:
        earlier = model_id(self.path.read_bytes())  # first, so that a replacement shows later
        return import_module(MODEL_FILES).load(self.path), earlier

    def _earlier(self, card: Card) -> Path | None:
        earlier = str(card.provenance.get(LAST_CHANGE, {}).get("earlier", ""))
        return self._history / f"{earlier}.onnx" if earlier.isalnum() else None

    def _serve(self, content: bytes, what: str) -> str:
        new = self._keep(content)
        write_atomically(self.path, content)
        log.info("the page wrote model %s, %s", new, what)
        kept = sorted(self._history.glob("*.onnx"), key=lambda path: path.stat().st_mtime)
        # The oldest is the model from before any teaching, which may have no other copy.
        for path in [*kept[1 : -PAGE.earlier_models], *self._history.glob(".*.partial")]:
            path.unlink()
        return new

    def _keep(self, content: bytes) -> str:
        self._history.mkdir(exist_ok=True)
        if not (path := self._history / f"{model_id(content)}.onnx").exists():
            write_atomically(path, content)
        return path.stem


def _is_writable(path: Path) -> bool:
    """Root may write anything, but a file that has been made read-only is meant to stay."""
    return os.access(path, os.W_OK) and bool(
        path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    )
