"""Deciding on files as the server would on their frames. `predict` and `eval` share this."""

from collections.abc import Iterable, Iterator

from kaadar.classifier import Classifier
from kaadar.decision import Decision
from kaadar.files.datasets import Block, gather


def play(
    classifier: Classifier, blocks: Iterable[Block], errors: bool = False
) -> Iterator[tuple[Block, list[Decision]]]:
    """Each block with its decisions, whose `seq` counts within the recording."""
    if classifier.card.window > 1:
        for block in blocks:
            if block.first == 0:
                stream = classifier.stream()
            yield block, stream.extend(block.frames, errors=errors)
        return
    for gathered, frames in gather(blocks):
        decisions = iter(classifier.classify(frames, errors=errors))
        for block in gathered:
            own = [next(decisions) for _ in block.labels]
            for seq, decision in enumerate(own, block.first):
                decision.seq = seq
            yield block, own
