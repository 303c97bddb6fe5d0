"""Keeping a broker up to date with some servers' streams."""

import logging
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from kaadar.client.blocking.subscriber import Subscriber
from kaadar.client.subscription import Item
from kaadar.errors import NoAnswerError
from kaadar.mqtt.broker import Broker
from kaadar.mqtt.topics import MOST_DEVICES, ONLINE, Device, Topics
from kaadar.stream.decisions import Decision, Event
from kaadar.text import some
from kaadar.wire import protocol

log = logging.getLogger(__name__)

WAKE_SECONDS = 0.05  # the longest that a change of `moving` waits
SURVEY_SECONDS = 0.25
CONNECT_SECONDS = 1.0
MOST_A_TURN = 1000


class Bridge:
    """`subscribe` makes a `Subscriber` from its keywords."""

    def __init__(
        self, broker: Broker, topics: Topics, subscribe: Callable[..., Subscriber[Any]]
    ) -> None:
        self._broker, self._topics, self._subscribe = broker, topics, subscribe
        self._events: Subscriber[Event] | None = None
        self._decisions: Subscriber[Decision] | None = None  # only to hear of movement at once
        self._devices: dict[str, Device] = {}
        self._labels: dict[str, Event] = {}  # of streams that no status has shown yet
        self._due = 0.0

    def turn(self) -> None:
        """Events come before the broker, so that those from its absence are dropped."""
        self._events = self._events or self._connect(events=True)
        for event in _waiting(self._events, WAKE_SECONDS):
            self._pass_on(event)
        self._follow_movement()
        self._broker.attend()
        if monotonic() >= self._due:
            self._due = monotonic() + SURVEY_SECONDS
            self._survey()

    def close(self) -> None:
        for name in list(self._devices):
            self._forget_if_unnamed(name)
        if self._events:
            self._events.close()
        if self._decisions:
            self._decisions.close()

    def _connect(self, events: bool) -> Subscriber[Any] | None:
        try:
            subscriber = self._subscribe(events=events, timeout=CONNECT_SECONDS)
        except NoAnswerError as error:
            log.warning("%s", error)
            return None
        log.info(
            "listening for %s at %s", "events" if events else "movement", some(subscriber.alive)
        )
        return subscriber

    def _pass_on(self, event: Event) -> None:
        if event.start is not None:
            device = self._devices.get(event.stream)
            if device and event.label not in device.card.gestures:
                self._survey()  # Home Assistant refuses a gesture that it has not been told of
            self._broker.announce(*self._topics.gesture(event))
        elif device := self._devices.get(event.stream):
            device.label = event
            self._update(event.stream)
        elif len(self._labels) < MOST_DEVICES:
            self._labels[event.stream] = event

    def _follow_movement(self) -> None:
        for decision in _waiting(self._decisions, 0):
            device = self._devices.get(decision.stream)
            if device and device.is_moving != decision.moving and decision.state != "shed":
                device.is_moving = decision.moving
                self._update(decision.stream)

    def _survey(self) -> None:
        """The servers' statuses say which streams there are, and what their models know."""
        statuses = self._events.statuses if self._events else []
        streams = [
            (name, own, each.card) for each in statuses for name, own in each.streams.items()
        ]
        # Of several servers, the one that a sensor has left still lists its stream as silent.
        streams.sort(key=lambda entry: not entry[1].silent)
        present = {name: (own, card) for name, own, card in streams}
        for name, (own, card) in present.items():
            if name not in self._devices and len(self._devices) >= MOST_DEVICES:
                log.warning("there are over %d streams, so some are not announced", MOST_DEVICES)
                break
            device = self._devices.setdefault(name, Device(card, is_moving=own.moving))
            device.card, device.is_live = card, not own.silent
            device.label = self._labels.pop(name, device.label)
        for name, device in list(self._devices.items()):
            device.is_live &= name in present
            device.is_moving &= device.is_live
            self._update(name)
            if name not in present:
                self._forget_if_unnamed(name)
        known = {self._topics.bridge, *map(self._topics.availability, self._devices)}
        for topic in self._broker.online - known:
            self._broker.hold(self._topics.left_behind(topic))
        self._broker.online.clear()
        self._broker.hold({self._topics.bridge: ONLINE})
        if not self._decisions and any(status.card.profiled for status in statuses):
            self._decisions = self._connect(events=False)

    def _update(self, name: str) -> None:
        self._broker.hold(self._topics.retained(name, self._devices[name]))

    def _forget_if_unnamed(self, name: str) -> None:
        """It would otherwise stay listed for ever."""
        if protocol.is_unnamed(name):
            self._broker.clear(list(self._topics.retained(name, self._devices.pop(name))))


def _waiting(subscriber: Subscriber[Item] | None, seconds: float) -> Iterator[Item]:
    """A turn's worth. Only the first is waited for."""
    for number in range(MOST_A_TURN):
        if subscriber is None or (item := subscriber.receive(0 if number else seconds)) is None:
            return
        yield item
