import fcntl
import logging
import os
import pickle
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import settings

import kaadar_export
import kaadar_train
from faces import open_face
from helpers import MOVES, STORED, WINDOW, clip, spawn
from kaadar import Classifier
from kaadar.server.process import ServerProcess
from kaadar.wire.keys import generate
from kaadar_train.simulator import VEHICLES, simulate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _plain_logging():
    """A command run in this process points the logs at a stream that it then closes."""
    yield
    logger = logging.getLogger("kaadar")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(autouse=True)
def _own_temporary_folder(monkeypatch, tmp_path_factory):
    """`inspect` leaves its picture there."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.getbasetemp()))


def _vehicles(each, seed):
    frames = np.concatenate([simulate(name, each, seed) for name in VEHICLES])
    frames.flags.writeable = False
    return frames, np.repeat(list(VEHICLES), each)


@pytest.fixture(scope="session")
def test_set():
    return _vehicles(50, seed=1)


@pytest.fixture(scope="session")
def chips(test_set):
    return test_set[0]


@pytest.fixture(scope="session")
def aircraft():
    return simulate("aircraft", 60, seed=1)


@pytest.fixture(scope="session")
def onnx_file():
    return STORED / "vehicles.onnx"


@pytest.fixture(scope="session")
def other_onnx_file():
    return STORED / "vehicles-and-aircraft.onnx"


@pytest.fixture(scope="session")
def motion_file():
    return STORED / "motion.onnx"


@pytest.fixture(scope="session")
def gesture_file():
    return STORED / "gestures.onnx"


@pytest.fixture(scope="session")
def classifier(onnx_file):
    return Classifier(onnx_file)


# These are trained afresh, so the runtime's tests must not use them.


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Of pytest's processes, the first that needs it trains it for all."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with (shared / "model.pickle").open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, os.SEEK_END):
            trained = kaadar_train.train(*_vehicles(200, seed=0), size=64, recipe="steps=600")
            pickle.dump(trained, file)
        file.seek(0)
        return pickle.load(file)


@pytest.fixture(scope="session")
def motion_model():
    clips, labels = [clip(move, seed) for move in MOVES for seed in range(30)], list(MOVES)
    return kaadar_train.train(clips, np.repeat(labels, 30), window=WINDOW, recipe="steps=200")


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def checkpoint(model, files):
    kaadar_train.save(model, files / "model.kaa")
    return files / "model.kaa"


@pytest.fixture(scope="session")
def trained_file(model, files):
    kaadar_export.export(model, files / "model.onnx")
    return files / "model.onnx"


@pytest.fixture(scope="session")
def trained(trained_file):
    return Classifier(trained_file)


@pytest.fixture
def live_file(onnx_file, tmp_path):
    """A copy of the model that a test may replace."""
    return shutil.copy(onnx_file, tmp_path / "live.onnx")


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=["blocking", "asyncio"])
def face(request, cleanup):
    return open_face(request.param, cleanup)


@pytest.fixture
def serve(onnx_file, cleanup):
    def start(*options, model=onnx_file, **endpoints):
        return cleanup.enter_context(ServerProcess(model, *options, **endpoints))

    return start


@pytest.fixture
def server(serve):
    return serve()


class Peer:
    """A bare socket that speaks msgpack."""

    def __init__(self, socket):
        self.socket = socket

    def ask(self, *parts):
        self.socket.send_multipart(parts)
        return self.receive()

    def operate(self, op):
        return self.ask(msgpack.packb({"v": 1, "op": op}))

    def receive(self):
        return msgpack.unpackb(self.socket.recv())


@pytest.fixture
def connect(cleanup):
    def open_peer(endpoint, kind=zmq.DEALER, **options):
        socket = cleanup.enter_context(zmq.Context.instance().socket(kind))
        for name, value in {"linger": 0, "rcvtimeo": 20_000, **options}.items():
            setattr(socket, name, value)
        socket.connect(endpoint)
        return Peer(socket)

    return open_peer


@pytest.fixture
def keys(tmp_path):
    """A folder with the keys of a server, an allowed client and a stranger."""
    for name in ("server", "allowed/client", "stranger"):
        generate(tmp_path / "keys" / name)
    return tmp_path / "keys"


@pytest.fixture
def serve_patched(onnx_file, tmp_path, cleanup):
    """Start a server after some Python has planted a fault in it."""

    def start(patch, *options, endpoint=None):
        frames, decisions = (endpoint or f"ipc://{tmp_path}/{name}" for name in "fd")
        script = f"{patch}; from kaadar.cli import main; main()"
        options = ["--frames", frames, "--decisions", decisions, *options]
        process = spawn(sys.executable, "-c", script, "serve", onnx_file, *options)
        cleanup.callback(cleanup.enter_context(process).kill)
        found = (re.search("frames on (.+), ", line) for line in process.stderr)
        return process, next(filter(None, found))[1]

    return start
