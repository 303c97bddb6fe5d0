import itertools

import pytest

from helpers import clip, labels_of, wait_until
from kaadar import Classifier, Client
from kaadar.server.gathering import Gathering
from kaadar.server.streams import StreamTable


def wait_for(model, streams, rate, idle=0):
    """The gathering after a second in which that many streams sent at that rate."""
    table, gathering = StreamTable(Classifier(model).card, 300, 3), Gathering(now=10)
    for number in range(streams + idle):
        table.open(str(number), number, (), now=10.9 if number < streams else 5)
    gathering.review(table, streams * rate, now=11)
    return gathering.seconds


def test_only_many_paced_streams_with_a_window_are_gathered(motion_file, onnx_file):
    assert wait_for(motion_file, 100, 30) == pytest.approx(1 / 120)
    assert wait_for(motion_file, 100, 1) == 0.01
    assert wait_for(motion_file, 3, 30, idle=100) == 0
    assert wait_for(motion_file, 100, 500) == 0
    assert wait_for(onnx_file, 100, 30) == 0


def test_gathered_streams_get_the_decisions_that_each_would_alone(serve, motion_file, cleanup):
    server, frames, sent = serve(model=motion_file), clip("closer", 0), itertools.count()
    clients = [cleanup.enter_context(Client(server.frames)) for _ in range(10)]

    def has_been_reviewed():
        frame = frames[next(sent) % len(frames)]
        for client in clients:
            client.send(frame)
        return clients[0].status()["uptime_seconds"] > 2.5

    wait_until(has_been_reviewed, pause=0.03)
    count, wanted = next(sent), labels_of(Classifier(motion_file).classify(frames))
    assert [client.sync()["decided"] for client in clients] == [count] * 10
    for client in clients:
        client.restart()
        assert labels_of(client.stream(frames)) == wanted
