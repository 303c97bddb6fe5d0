"""The device side of kaadar: classify radar frames in one process or over ZeroMQ."""

from typing import TYPE_CHECKING

from kaadar.errors import KaadarError
from kaadar.lazy import lazy_attributes

if TYPE_CHECKING:
    from kaadar.classifier import Classifier
    from kaadar.client import Client
    from kaadar.decision import Decision, Event
    from kaadar.subscriber import Subscriber

__all__ = ["Classifier", "Client", "Decision", "Event", "KaadarError", "Subscriber"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "Classifier": "classifier",
        "Client": "client",
        "Decision": "decision",
        "Event": "decision",
        "Subscriber": "subscriber",
    },
)
