"""A simulated gesture sensor for the page's demo. It rests until it is told to perform."""

import queue
import threading
import time
from collections.abc import Iterator

from kaadar import Client
from kaadar.errors import SettingError
from kaadar.model.frames import Array
from kaadar_train.hand import GESTURES, RATE, UNSEEN, Hand

PAUSE_SECONDS, IDLE_SECONDS = 1.3, 0.1
MOST_WAITING = 30


class Sensor:
    def __init__(self, endpoint: str) -> None:
        self.gestures = [*GESTURES, *UNSEEN]
        self._waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._send, args=[endpoint], daemon=True).start()

    def perform(self, name: str, times: int) -> None:
        if name not in self.gestures or not 0 < times <= MOST_WAITING - self._waiting.qsize():
            raise SettingError("the hand cannot do that just now")
        for _ in range(times):
            self._waiting.put(name)

    def _frames(self) -> Iterator[Array]:
        hand = Hand(1)
        yield from hand.rest(PAUSE_SECONDS)
        while True:
            if self._waiting.empty():
                yield from hand.rest(IDLE_SECONDS)
            else:
                yield from hand.perform(self._waiting.get())
                yield from hand.rest(PAUSE_SECONDS)

    def _send(self, endpoint: str) -> None:
        client = Client(endpoint, "hand", drop_oldest=True)
        began, date = time.monotonic(), time.time()
        for seq, frame in enumerate(self._frames()):
            time.sleep(max(began + seq / RATE - time.monotonic(), 0))
            client.send(frame, time=date + seq / RATE)
