"""Where frames come from. A source turns what arrives on its socket into typed arrivals."""

from abc import ABC, abstractmethod

from kaadar.model.card import Card
from kaadar.server.arrivals import Arrival
from kaadar.server.replies import Reply
from kaadar.wire.link import Socket


class Source(ABC):
    """Every method runs on the serving thread, so none may block."""

    problem: str | None = None  # listed in the status while it is set

    @property
    @abstractmethod
    def socket(self) -> Socket | int:
        """What the loop waits on: a ZeroMQ socket, or the file descriptor of any other."""

    @property
    def has_backlog(self) -> bool:
        """Whether `receive` has something to give even if the socket is empty."""
        return False

    @property
    def is_drained(self) -> bool:
        """Whether it last found its socket empty, and loses nothing if frames gather there."""
        return False

    @abstractmethod
    def receive(self) -> list[Arrival]:
        """A short batch of what is waiting, or an empty list."""

    def answer(self, replies: list[Reply]) -> int:
        """Send replies if there is a way back, and count those that could not be delivered."""
        return 0

    def adopt(self, card: Card) -> None:  # noqa: B027
        """Note that another model has been swapped in."""

    def attend(self) -> None:  # noqa: B027
        """Look after the connection. This is called at least five times a second."""
