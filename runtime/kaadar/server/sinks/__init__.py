"""Where results go. A sink overrides whichever of these methods it needs."""

from kaadar.server.engine import Result
from kaadar.wire.status import Status


class Sink:
    """Every method runs on the serving thread, so slow work belongs on a thread of the sink's."""

    problem: str | None = None  # listed in the status while it is set

    def take(self, results: list[Result]) -> None:
        """Receive frames with their decisions and events, in each stream's order."""

    def wants_status(self) -> bool:
        return False

    def report(self, status: Status) -> None:
        """Receive the status, once a second for as long as it is wanted."""
