"""The device side of kaadar: classify radar frames in one process or over ZeroMQ."""

from typing import TYPE_CHECKING

from kaadar.errors import KaadarError
from kaadar.lazy import lazy_attributes

if TYPE_CHECKING:
    from kaadar.classifier import Classifier
    from kaadar.client.blocking.client import Client
    from kaadar.client.blocking.subscriber import Subscriber
    from kaadar.stream.decisions import Decision, Event, Place

__all__ = ["Classifier", "Client", "Decision", "Event", "KaadarError", "Place", "Subscriber"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "Classifier": "kaadar.classifier",
        "Client": "kaadar.client.blocking.client",
        "Decision": "kaadar.stream.decisions",
        "Event": "kaadar.stream.decisions",
        "Place": "kaadar.stream.decisions",
        "Subscriber": "kaadar.client.blocking.subscriber",
    },
)
