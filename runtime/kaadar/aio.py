"""`Client` and `Subscriber` for asyncio."""

from kaadar.client.aio.client import Client
from kaadar.client.aio.subscriber import Subscriber

__all__ = ["Client", "Subscriber"]
