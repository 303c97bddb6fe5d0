"""The engine, the publisher and the clients' cores under random faults, against a plain model.

The network is a set of queues, so any interleaving of old and new connections can be played.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from msgspec import Raw

from helpers import STORED
from kaadar.client.core.feed import Feed
from kaadar.client.core.requests import Requests
from kaadar.model.scorer import Scorer
from kaadar.server.engine import Engine
from kaadar.server.sinks.publisher import Publisher
from kaadar.server.sources.requests import read_request
from kaadar.wire import protocol
from kaadar_train.simulator import simulate

FRAMES = {
    "car": simulate("car", 1, seed=1)[0],
    "truck": simulate("truck", 1, seed=1)[0],
    "spoilt": np.full((64, 64), np.nan, np.float32),
    "small": np.ones((8, 8), np.float32),
}
SENSORS = st.integers(0, 1)
IDLE_SECONDS, MAX_AGE = 30, 0.5


@cache
def scorer(number):
    return Scorer(STORED / ("vehicles.onnx", "vehicles-and-aircraft.onnx")[number])


@dataclass
class Sensor:
    name: str
    requests: Requests = field(default_factory=Requests)
    connection: int = 0
    next_seq: int = 0
    clock: float = 1e9 + 0.125
    sent: list = field(default_factory=list)  # each exchange with what it showed, and its count
    inbox: deque = field(default_factory=deque)


class Wire:
    """Stands in for the decisions socket, with one subscriber of each kind."""

    def __init__(self):
        self.feeds = {prefix: Feed(prefix, 0) for prefix in ("decision/", "event/")}
        self.subscriptions = deque(
            b"\x01" + t.encode() for f in self.feeds.values() for t in f.topics
        )
        self.is_dropping = False
        self.heard = {prefix: [] for prefix in self.feeds}
        self.sent, self.arrived, self.decisions = Counter(), Counter(), []
        self._topic = None

    def recv(self, flags):
        return self.subscriptions.popleft() if self.subscriptions else b""

    def send(self, part, flags=0):
        if flags:
            self._topic = part.decode()
            return
        body = bytes(part)
        self.decisions += protocol.decode_publication(body).decisions or []
        for prefix, feed in self.feeds.items():
            self.sent[prefix] += self._topic.startswith(prefix)
            if self._topic.startswith(feed.topics) and not self.is_dropping:
                self.arrived[prefix] += self._topic.startswith(prefix)
                self.heard[prefix] += feed.receive(self._topic, body, 0)


class WholeProtocol(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.model = 0.0, 0
        self.engine = Engine(scorer(0), idle_seconds=IDLE_SECONDS, max_age=MAX_AGE)
        self.wire = Wire()
        self.publisher = Publisher(self.wire, self.engine.streams, doorkeeper=None)
        self.publisher.take_subscriptions()
        self.publisher.attend()
        self.sensors = [Sensor("a"), Sensor("b")]
        self.queues = {}  # by connection: the requests that the server has not read

    def transmit(self, sensor):
        peer = (f"{sensor.name}{sensor.connection}".encode(),)
        self.queues.setdefault(peer, deque()).extend(sensor.requests.to_send(self.now))

    @rule(who=SENSORS, shown=st.sampled_from(list(FRAMES)), count=st.integers(1, 5))
    def send(self, who, shown, count):
        sensor, frame = self.sensors[who], FRAMES[shown]
        request = protocol.Request(
            1, sensor.name, sensor.next_seq, "float32", frame.shape, frame.tobytes() * count,
            sensor.clock + self.now, Raw(protocol.encode(sensor.name)), count,
        )  # fmt: skip
        sensor.sent.append((sensor.requests.add(request, awaited=True), shown, count))
        sensor.next_seq += count
        self.transmit(sensor)

    @rule(who=SENSORS)
    def restart(self, who):
        self.sensors[who].next_seq = 0

    @rule(who=SENSORS, old_requests_arrive=st.booleans())
    def reconnect(self, who, old_requests_arrive):
        sensor = self.sensors[who]
        if not old_requests_arrive:
            self.queues.pop((f"{sensor.name}{sensor.connection}".encode(),), None)
        sensor.connection += 1
        sensor.inbox.clear()
        sensor.requests.connection_lost()
        self.transmit(sensor)

    @rule(picks=st.lists(st.integers(0, 9), min_size=1, max_size=12))
    def serve(self, picks):
        arrivals = []
        for pick in picks:
            if waiting := [peer for peer, queue in self.queues.items() if queue]:
                peer = waiting[pick % len(waiting)]
                arrivals.append(read_request(peer, self.queues[peer].popleft()))
        for peer, body in self.engine.answer(arrivals, self.now, 0.0):
            for sensor in self.sensors:
                if peer == (f"{sensor.name}{sensor.connection}".encode(),):
                    sensor.inbox.append(protocol.encode(body))
        self.publisher.take(self.engine.conclude())

    @rule(who=SENSORS)
    def read_answers(self, who):
        sensor = self.sensors[who]
        while sensor.inbox:
            assert sensor.requests.receive(sensor.inbox.popleft(), self.now)

    @rule(seconds=st.sampled_from([0.1, 3, 12, 100]))
    def pass_time(self, seconds):
        self.now += seconds
        self.engine.sweep(self.now, 0.0)
        self.publisher.take(self.engine.conclude())
        self.publisher.forget_expired()
        self.publisher._publish(self.publisher._status, self.publisher._summary())

    @rule(who=SENSORS, step=st.sampled_from([-3600, -1, 60]))
    def step_clock(self, who, step):
        self.sensors[who].clock += step

    @rule()
    def swap(self):
        self.model = 1 - self.model
        self.engine.swap(scorer(self.model), 0.0)

    @rule()
    def fall_behind_or_catch_up(self):
        self.wire.is_dropping = not self.wire.is_dropping

    @invariant()
    def no_frame_is_counted_twice_or_as_lost(self):
        total = self.engine.ledger.total
        assert total.received <= sum(count for s in self.sensors for *_, count in s.sent)
        assert total.received == total.decided + total.refused + total.shed
        assert total.lost == 0

    def teardown(self):
        while any(self.queues.values()):
            self.serve([0] * 12)
        outcomes = Counter()
        for who, sensor in enumerate(self.sensors):
            self.read_answers(who)
            answered = []
            for exchange, shown, count in sensor.sent:
                answer = exchange.outcome
                if shown == "small":
                    assert answer.error.code == "shape"
                    outcomes["refused"] += count
                    continue
                assert [d.seq for d in answer.decisions] == [exchange.seq + n for n in range(count)]
                for decision in answer.decisions:
                    wanted = {"shed", "refused" if shown == "spoilt" else shown}
                    assert (decision.nearest or decision.state) in wanted
                    outcomes["decided" if decision.nearest else decision.state] += 1
                answered += answer.decisions
            assert [d for d in self.wire.decisions if d.stream == sensor.name] == answered
        total = self.engine.ledger.total
        assert outcomes == Counter(decided=total.decided, refused=total.refused, shed=total.shed)

        self.wire.is_dropping = False
        self.pass_time(0.1)
        for prefix, feed in self.wire.feeds.items():
            assert feed.missed == self.wire.sent[prefix] - self.wire.arrived[prefix]
        believed = {event.stream: event.label for event in self.wire.heard["event/"]}
        for sensor in self.sensors:
            stream = self.engine.streams.by_name.get(sensor.name)
            if stream is None or stream.is_silent or stream.tracker.current:
                assert believed.get(sensor.name) == (stream and stream.label)


TestWholeProtocol = WholeProtocol.TestCase
TestWholeProtocol.settings = settings(max_examples=150, stateful_step_count=60)
