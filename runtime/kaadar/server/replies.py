"""A turn's replies, in the order of their requests."""

from typing import Any

from kaadar.server.arrivals import FrameBlock, Peer, Question, Rejection
from kaadar.stream.decisions import Decision
from kaadar.wire.protocol import MAX_NAME, VERSION, Answer, Problem

# The engine knows only part of the status, so it hands that question back in its reply's place.
# The loop then puts the status there, already encoded.
Body = Answer | dict[str, Any] | Question | bytes
Reply = tuple[Peer, Body]


class Replies:
    def __init__(self) -> None:
        self._replies: list[Reply] = []
        self._mergeable: dict[Peer, list[Decision]] = {}  # each peer's last answer, if it may grow

    def add(self, peer: Peer, body: Body) -> None:
        self._mergeable.pop(peer, None)  # later decisions must not overtake this
        self._replies.append((peer, body))

    def add_decisions(self, block: FrameBlock, decisions: list[Decision]) -> None:
        peer = block.peer
        if not block.merge:
            if self._mergeable:
                self._mergeable.pop(peer, None)
            self._replies.append((peer, Answer(VERSION, decisions)))
        elif peer in self._mergeable:
            self._mergeable[peer] += decisions
        else:
            self._mergeable[peer] = merged = decisions.copy()
            self._replies.append((peer, Answer(VERSION, merged)))

    def take(self) -> list[Reply]:
        replies, self._replies = self._replies, []
        self._mergeable.clear()
        return replies


def refusal(rejection: Rejection) -> Answer:
    problem = Problem(rejection.error.code, rejection.error.message)
    stream = rejection.stream and rejection.stream[:MAX_NAME]
    return Answer(VERSION, error=problem, stream=stream, seq=rejection.seq)
