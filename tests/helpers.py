"""What tests of every part need: waiting on conditions, running commands, and small data."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgpack
import numpy as np
import pytest
from click.testing import CliRunner

from kaadar.cli import main

ROOT = Path(__file__).parent.parent
KAADAR = [sys.executable, "-m", "kaadar"]
MOVES = {"closer": (-1, -3), "further": (1, 3), "still": (0, 0)}
WINDOW = 8


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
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


def labels_of(decisions):
    return [decision.label for decision in decisions]


def nearest_of(decisions):
    return [decision.nearest for decision in decisions]
