"""A loaded model file as a pure function from inputs to scores."""

import hashlib
import math
from pathlib import Path

from kaadar import shortcuts
from kaadar.model.card import ANY_SHAPE, CARD_VERSION, Card
from kaadar.model.frames import Array, Frames
from kaadar.model.session import INPUT, read_model
from kaadar.radar.description import FrontEnd, Radar

# Past a megabyte of input, a batch falls out of the cache and gets slower per frame.
BATCH_VALUES = 2**18
MOST_BATCHED = 64


def model_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


class Scorer:
    """`card` describes the model, and `id` names the file's content. Nothing here ever changes."""

    def __init__(self, path: str | Path) -> None:
        content, session, self.card = read_model(path)
        self.id = model_id(content)
        self.batch = min(max(BATCH_VALUES // math.prod(self.card.input_shape), 1), MOST_BATCHED)
        self._run = shortcuts.unchecked_run(session)
        self.has_rest = any(each.name == "rest" for each in session.get_outputs())
        self._outputs = ["nearest", "novelty", "confidence", *(["rest"] if self.has_rest else [])]
        shortcuts.keep_freed_memory()

    def score(self, inputs: Frames, errors: bool = False) -> list[Array]:
        """Give `nearest`, `novelty` and `confidence` (N); `rest` if it has that; and last, on
        request, `errors` (N, classes).

        The inputs are (N, *card.input_shape), and N is best kept to `batch`.
        """
        outputs = [*self._outputs, "errors"] if errors else self._outputs
        return self._run(outputs, {INPUT: inputs}, None)

    def features(self, inputs: Frames) -> Frames:
        return self._run(["features"], {INPUT: inputs}, None)[0]


class NoModel(Scorer):
    """What a server has that only records. With no classes, it is never asked for a score."""

    def __init__(self, radar: Radar | None) -> None:
        front_end = FrontEnd(radar, len(radar.ranges)) if radar else None
        self.id, self.card = "none", Card(
            shape=front_end.map_shape if front_end else ANY_SHAPE, front_end=front_end,
            scale="linear", version=CARD_VERSION, kind="image", classes=(), thresholds=(),
            accept=0.0, patience=1, provenance={},
        )  # fmt: skip
