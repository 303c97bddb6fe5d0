"""Stalls, Ctrl-C and forks: nothing hangs, and every frame is decided once."""

import itertools
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from helpers import WINDOW, clip, paused
from kaadar import Client, Subscriber
from kaadar.errors import NoAnswerError


def test_frames_resent_after_a_stall_are_decided_and_published_once(face, serve, motion_file):
    server, frames, sent = serve(model=motion_file), clip("still", 0, length=400), 0
    with (
        Subscriber(server.decisions) as subscriber,
        face.Client(server.frames, timeout=0.3) as client,
    ):
        client.status()
        with paused(server):
            for _ in range(300):
                with suppress(NoAnswerError):
                    client.send(frames[sent])
                    sent += 1
                    continue
                break
            with pytest.raises(NoAnswerError):
                client.sync()
        for frame in frames[sent:]:
            client.send(frame)
        assert client.sync()["decided"] == 400
        counters = client.status()["counters"]
        published = [subscriber.receive(10) for _ in frames]
        assert subscriber.receive(0) is None
    assert (counters["decided"], counters["lost"]) == (400, 0)
    assert counters["resent"] > 0
    assert [decision.seq for decision in published] == list(range(400))
    assert [decision.state for decision in published].count("filling") == WINDOW - 1


def interrupted_at(step, call):
    """Raise KeyboardInterrupt at one line of kaadar's within a call. Says if it got that far."""
    lines = itertools.count()

    def trace(frame, event, _):
        if "kaadar" not in frame.f_code.co_filename or "blocking" in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines) == step:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def test_ctrl_c_anywhere_in_a_call_spoils_no_later_one(server, chips):
    with Client(server.frames, "mast", timeout=5) as client:
        for call in (lambda: client.classify(chips[0]), lambda: client.send(chips[0]), client.sync):
            for step in itertools.count():
                client.send(chips[100])
                if not interrupted_at(step, call):
                    break
                assert client.classify(chips[-1]).nearest == "truck"
                assert "healthy" in client.status()
            assert step > 20
        last, stream = client.classify(chips[0]), client.status()["streams"]["mast"]
    assert stream["frames"] + stream["lost"] == last.seq + 1


def test_ctrl_c_anywhere_in_a_receive_spoils_no_later_one(server, chips):
    with Subscriber(server.decisions) as subscriber, Client(server.frames) as client:
        for step in range(40):
            client.classify(chips[0])
            interrupted_at(step, lambda: subscriber.receive(10))
            last = client.classify(chips[-1])
            assert last in iter(lambda: subscriber.receive(10), None)


FORKING = """
import os, sys, numpy as np, kaadar
frame = np.ones((64, 64))
client, subscriber = kaadar.Client(sys.argv[1]), kaadar.Subscriber(sys.argv[2])
client.classify(frame), subscriber.receive(), client.send(frame)
if os.fork() == 0:
    for call in (lambda: client.classify(frame), lambda: client.send(frame), subscriber.receive):
        try:
            call()
        except kaadar.KaadarError as error:
            print(error)
    with kaadar.Client(sys.argv[1]) as own:
        print("child", own.classify(frame).seq)
    sys.exit(7)  # through the interpreter's own exit, with the inherited client still open
print("exit", os.waitstatus_to_exitcode(os.wait()[1]), client.classify(frame).seq)
"""


def test_a_forked_child_is_told_at_once_and_exits_cleanly(server):
    python = [sys.executable, "-u", "-Wignore:This process"]  # Python 3.12 warns of any such fork
    command = [*python, "-c", FORKING, server.frames, server.decisions]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    *refusals, child, parent = result.stdout.splitlines()
    assert np.char.count(refusals, "after forking").tolist() == [1, 1, 1]
    assert (child, parent, result.stderr) == ("child 0", "exit 7 2", "")
