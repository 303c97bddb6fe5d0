"""A model that can learn: a frozen encoder, and a gallery of classes on its features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec
from numpy.typing import ArrayLike

from kaadar.classes.account import Account
from kaadar.classes.examples import Examples
from kaadar.classes.gallery import Gallery, Outputs
from kaadar.errors import HarmError
from kaadar.model.card import CARD_VERSION, Card, Intake, Kind
from kaadar.model.frames import Array, as_numbers, prepare
from kaadar.motion.recordings import Recording
from kaadar.text import some


class Encoded(NamedTuple):
    features: Array  # (N, D)
    flatness: Array  # (N,): 1 for a constant input, and less the more contrast it has


class Views(NamedTuple):
    """Distorted views of examples, which only an encoder in PyTorch can draw."""

    each: int  # how many to draw of an example
    features: Callable[[Array], Array]  # of one fresh view for each of the given positions


class Encoder(Protocol):
    """The part that all classes share: a checkpoint's network, or an exported file's graph."""

    @property
    def intake(self) -> Intake: ...

    def __call__(self, inputs: Array, /) -> Encoded:
        """Encode (N, time, channels, height, width) inputs."""

    def views(self, examples: Examples, seed: int, /) -> Views | None: ...


AnyEncoder = TypeVar("AnyEncoder", bound=Encoder, covariant=True)


@dataclass(frozen=True)
class Model(Generic[AnyEncoder]):
    kind: Kind
    encoder: AnyEncoder
    gallery: Gallery
    patience: int  # how many agreeing decisions make an event
    provenance: dict[str, Any]
    samples: dict[str, Array]  # by class, real inputs to check an export on; it never holds them
    account: Account | None = None  # of the training or the change that made it; it is not stored
    recordings: Sequence[Recording] = ()  # likewise: those in which repetitions were found

    @property
    def intake(self) -> Intake:
        return self.encoder.intake

    @property
    def names(self) -> list[str]:
        return list(self.gallery.classes)

    @property
    def card(self) -> Card:
        return Card(
            **msgspec.structs.asdict(self.intake),
            version=CARD_VERSION,
            kind=self.kind,
            classes=tuple(self.names),
            thresholds=tuple(self.gallery.thresholds.values()),
            accept=self.gallery.accept,
            patience=self.patience,
            provenance=self._facts(),
            gestures=self.gallery.gestures,
        )

    def _facts(self) -> dict[str, Any]:
        """The provenance, with what `inspect` cannot see in the gallery."""
        factors = {name: float(f"{own:.3g}") for name, own in self.gallery.sensitivities.items()}
        has_negatives = self.gallery.no_class and not self.gallery.gestures
        now = {"sensitivity": factors, "negatives": has_negatives and "learnt"}
        return {
            name: value
            for name, value in (self.provenance | now).items()
            if value or name not in now
        }

    def refuse_harm(self, way_round: str) -> None:
        if self.account and (harms := self.account.harms):
            raise HarmError(f"{some(harms, 4, '; ')}. {self.account.remedy}. {way_round}")

    def __call__(self, frames: ArrayLike) -> Outputs:
        """What the exported graph gives for (N, ...) frames, or windows of frames."""
        frames, intake = as_numbers(frames), self.intake
        if intake.window > 1:
            frames = frames.reshape(-1, *frames.shape[2:])
        return self.judge(prepare(frames, intake)[0])

    def judge(self, inputs: Array) -> Outputs:
        """The same for inputs that are prepared already."""
        inputs = inputs.reshape(-1, self.intake.window, *self.intake.row_shape)
        return self.gallery.judge(*self.encoder(inputs))
