"""Telling a request that is sent again from a new one, so that its frames are decided once."""

from collections.abc import Hashable
from itertools import islice

from kaadar.stream.decisions import Decision
from kaadar.wire.protocol import Answer

MOST_SENDERS = 20_000
MOST_BYTES = 12 * 2**20  # of kept answers: a full window for each of a hundred clients
MOST_ANSWERS = 1024  # of one sender
ANSWER_OVERHEAD = 250

Kept = list[Decision] | Answer  # a request's decisions, or its refusal


class _Sender:
    __slots__ = ("answers", "latest")

    def __init__(self) -> None:
        self.latest = -1
        self.answers: list[tuple[int, Kept, int]] = []  # each with its serial and its size


class Resends:
    """Keeps each sender's answers until it says that it has them."""

    def __init__(self) -> None:
        self._senders: dict[Hashable, _Sender] = {}  # the least recently active come first
        self._size = 0

    def is_resent(self, sender: Hashable, serial: int, answered: int) -> bool:
        """Note a request, whose sender has the answer to every serial below `answered`."""
        self._senders[sender] = known = self._senders.pop(sender, None) or _Sender()
        if serial <= known.latest:
            return True
        known.latest, answers = serial, known.answers
        while answers and (answers[0][0] < answered or len(answers) > MOST_ANSWERS):
            self._size -= answers.pop(0)[2]
        return False

    def keep(self, sender: Hashable, serial: int, answer: Kept, size: int = 1024) -> None:
        size += ANSWER_OVERHEAD
        self._senders[sender].answers.append((serial, answer, size))
        self._size += size

    def recall(self, sender: Hashable, serial: int) -> Kept | None:
        kept = self._senders[sender].answers
        return next((answer for number, answer, _ in kept if number == serial), None)

    def trim(self) -> None:
        """Past a limit, forget a good part of what is oldest. Call this between turns."""
        if len(self._senders) > MOST_SENDERS:
            for sender in list(islice(self._senders, MOST_SENDERS // 4)):
                self._forget_answers(self._senders.pop(sender))
        if self._size > MOST_BYTES:
            for known in self._senders.values():
                self._forget_answers(known)
                if self._size < 0.75 * MOST_BYTES:
                    break

    def _forget_answers(self, known: _Sender) -> None:
        self._size -= sum(size for _, _, size in known.answers)
        known.answers.clear()
