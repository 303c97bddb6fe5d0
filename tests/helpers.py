"""What tests of every part need: waiting on conditions, running commands, and small data."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from kaadar.cli import main

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"
KAADAR = [sys.executable, "-m", "kaadar"]
MOVES = {"closer": (-1, -3), "further": (1, 3), "still": (0, 0)}
WINDOW = 8


def wait_until(condition, seconds=20, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


def run(*arguments, code=0):
    """Run a command in this process. Any traceback fails the test."""
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def spawn(*command, **options):
    return subprocess.Popen(
        [str(part) for part in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: psutil.Process(server.process.pid).status() == "stopped", pause=0)
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def without_modules(blocked, *arguments):
    """Run a command as if some packages were not installed."""
    script = f"import sys; sys.modules.update(dict.fromkeys({list(blocked)}))"
    command = [sys.executable, "-c", f"{script}; from kaadar.cli import main; main()"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


class Extra:
    """A module from one of the extras. A test that uses it skips on the plain install."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_"):  # pytest looks for these while it collects
            raise AttributeError(attribute)
        return getattr(pytest.importorskip(self._name), attribute)


def needs(program, package):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs the {package} package")


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the public data set {name}, which is not part of the project")
    return path


def request(frame, **keys):
    """A frame message, built with msgpack itself and not with kaadar's encoder."""
    frame = np.asarray(frame)
    message = {"v": 1, "stream": "s", "seq": 0, "dtype": frame.dtype.name, "shape": frame.shape}
    return msgpack.packb({**message, "data": frame.tobytes(), **keys})


def clip(move, seed, length=12):
    """Range-Doppler maps of a blob that moves along range, in front of static clutter."""
    random = np.random.default_rng(seed)
    speed, doppler = MOVES[move]
    rows, columns = np.mgrid[:16, :16]
    centres = 8 + random.uniform(-1, 1) + 0.6 * speed * (np.arange(length) - length / 2)
    blob = np.exp(-((rows - centres[:, None, None]) ** 2 + (columns - 8 - doppler) ** 2) / 4)
    return (blob + 2 * (columns == 8) + 0.05 * random.random((length, 16, 16))).astype(np.float32)


def bars(classes, each, shape=(16, 16), seed=0):
    """Noisy frames of one fixed blocky pattern a class, with their labels."""
    patterns = np.random.default_rng(99).random((classes, *shape[:-2], 4, 4)) ** 3
    patterns = patterns.repeat(-(-shape[-2] // 4), -2).repeat(-(-shape[-1] // 4), -1)
    frames = patterns[..., : shape[-2], : shape[-1]].repeat(each, axis=0)
    frames += 0.1 * np.random.default_rng(seed).random(frames.shape)
    return frames.astype(np.float32), np.repeat([f"c{i:03}" for i in range(classes)], each)


def assert_decides_as_recorded(model, recording):
    recorded = json.loads(np.load(recording)["decisions"].item())
    now = [
        json.loads(line) for line in run("predict", model, recording, "--json").stdout.splitlines()
    ]
    assert [each["label"] for each in now] == [each["label"] for each in recorded]
    assert [each["novelty"] for each in now] == pytest.approx(
        [each["novelty"] for each in recorded], abs=0.05, rel=0.05
    )


def assert_decides_as_released(model, name):
    """Compare with the classes and novelties that the first release gave on public data."""
    with shared_data(f"../released/{name}.csv").open() as file:
        wanted = {(row["file"], int(row["seq"])): row for row in csv.DictReader(file)}
    data = shared_data("")
    lines = run("predict", model, data / name / "test", "--json").stdout.splitlines()
    got = {
        (str(Path(each["file"]).relative_to(data)), each["seq"]): each
        for each in map(json.loads, lines)
        if each["nearest"]
    }
    assert {key: each["nearest"] for key, each in got.items()} == {
        key: row["nearest"] for key, row in wanted.items()
    }
    novelties = {key: float(row["novelty"]) for key, row in wanted.items()}
    assert {key: each["novelty"] for key, each in got.items()} == pytest.approx(novelties, rel=0.05)


def labels_of(decisions):
    return [decision.label for decision in decisions]


def nearest_of(decisions):
    return [decision.nearest for decision in decisions]
