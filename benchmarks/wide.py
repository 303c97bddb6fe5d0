"""Speed away from the tuned case: other frames, models, transports, file counts and commands.

python benchmarks/wide.py MSTAR mstar.kaa mstar.onnx [frames options files training start]
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from common import hardware, markdown, measured, read_chips
from graphs import microseconds
from kaadar import Classifier, Client
from kaadar.cli import COMMANDS
from kaadar.server.process import ServerProcess
from kaadar.wire.keys import generate
from kaadar_export import export
from kaadar_train import train
from serving import latencies, stream_rate

MSTAR, CHECKPOINT, MODEL = map(Path, sys.argv[1:4])
SERVED = ["Python, µs a frame", "wire, µs alone", "wire, frames/s"]


def served(model, frames, *options, endpoints=None, **keys):
    local = microseconds(Classifier(model).classify, frames, len(frames))
    with (
        ServerProcess(model, *options, **endpoints or {}) as server,
        Client(server.frames, **keys) as client,
    ):
        rate = np.median([stream_rate(client, frames) for _ in range(3)])
        alone = latencies(lambda: client.classify(frames[0]))[0]
    return f"{local:.1f}", f"{alone:,.0f}", f"{rate:,.0f}"


def frames(folder):
    chips, random = read_chips(MSTAR / "test", 64)[0], np.random.default_rng(0)
    rows = [
        (f"64×64 {t}", *served(MODEL, chips.astype(t))) for t in ("uint8", "float32", "complex64")
    ]
    rows.append(("far from every prototype", *served(MODEL, random.permuted(chips, axis=2))))
    for name, classes, shape in (
        ("16×16", 10, (16, 16)),
        ("128×128", 10, (128, 128)),
        ("256×256", 10, (256, 256)),
        ("2 classes", 2, (64, 64)),
        ("200 classes", 200, (64, 64)),
    ):
        data = random.integers(0, 256, (5 * classes, *shape), np.uint8)
        labels = np.arange(len(data)) // 5
        model = train(data, labels, recipe="steps=20")
        export(model, folder / "m.onnx")
        rows.append(
            (name, *served(folder / "m.onnx", random.integers(0, 256, (1024, *shape), np.uint8)))
        )
    return markdown(["frames", *SERVED], rows)


def options(folder):
    chips = read_chips(MSTAR / "test", 64)[0]
    (server_key, server_secret), (_, secret) = (
        generate(folder / "server"),
        generate(folder / "allowed/c"),
    )
    curve = ["--key", server_secret, "--allow", secret.parent]
    cases = {
        "tcp": served(MODEL, chips),
        "ipc": served(MODEL, chips, endpoints={"frames": f"ipc://{folder}/frames"}),
        "CURVE": served(MODEL, chips, *curve, key=secret, server_key=server_key),
        "recording unknown frames": served(
            MODEL, chips, "--record", folder / "u", "--record-only", "unknown"
        ),
        "recording all frames": served(
            MODEL, chips, "--record", folder / "a", "--record-limit", "4000"
        ),
    }
    return markdown(["serving", *SERVED[1:]], [(name, *row[1:]) for name, row in cases.items()])


def timed(name, *arguments):
    _, seconds, memory = measured(*arguments)
    return name, f"{seconds:.1f}", f"{memory:,.0f}"


def copies(split, target, count):
    paths = read_chips(MSTAR / split, 64)[2]
    for index in range(count):
        path = paths[index % len(paths)]
        (target / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target / path.parent.name / f"{index}.jpeg")
    return target


def files(folder):
    chips = read_chips(MSTAR / "test", 64)[0]
    (folder / "array/T72").mkdir(parents=True)
    np.save(folder / "array/T72/all.npy", np.resize(chips, (2**17, 64, 64)).astype(np.float32))
    inputs = {
        "50,000 JPEG files": copies("test", folder / "many", 50_000),
        "one 2 GiB array": folder / "array",
    }
    began = time.perf_counter()
    for path in inputs["50,000 JPEG files"].glob("*/*"):
        with Image.open(path) as image:
            np.asarray(image)
    rows = [("only decoding those files, with Pillow", f"{time.perf_counter() - began:.1f}", "")]
    with ServerProcess(MODEL) as server:
        for name, data in inputs.items():
            rows.append(timed(f"`predict --json`, {name}", "predict", MODEL, data, "--json"))
            rows.append(timed(f"`send`, {name}", "send", data, "--to", server.frames))
            rows.append(timed(f"`eval`, {name}", "eval", MODEL, data))
    return markdown(["command", "s", "MiB"], rows)


def training(folder):
    rows, made = [], ["-o", folder / "m.kaa"]
    for name, data in (
        ("MSTAR", MSTAR / "train"),
        ("ten times MSTAR", copies("train", folder / "ten", 27_470)),
    ):
        short = ["train", data, "--size", 64, "--recipe", "steps=300", *made]
        rows.append(timed(f"`train` for 300 steps, {name}", *short))
        if name == "MSTAR":
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                rows.append(timed("the same while another program keeps a core busy", *short))
                busy.kill()
        for model in (MODEL, CHECKPOINT):
            command, output = f"`enroll` in {model.suffix}", ["-o", folder / f"m{model.suffix}"]
            for part, path in (("one class", data / "ZSU_23_4"), ("all", data)):
                rows.append(
                    timed(f"{command}, {part} of {name}", "enroll", model, path, *output, "--force")
                )
        calibrate = ["calibrate", MODEL, data, "-o", folder / "m.onnx", "--force"]
        rows.append(timed(f"`calibrate` in .onnx, {name}", *calibrate))
    rows.append(timed("`export`", "export", CHECKPOINT, "-o", folder / "m.onnx"))
    rows.append(timed("`demo`", "demo"))
    return markdown(["command", "s", "MiB"], rows)


def start(folder):
    def milliseconds(*arguments):
        return 1000 * min(measured(*arguments)[1] for _ in range(3))

    helps = [milliseconds(name, "--help") for name in COMMANDS]
    chip = next((MSTAR / "test/T72").iterdir())
    with ServerProcess(MODEL) as server:
        times = {
            "`kaadar --help`": milliseconds("--help"),
            "the slowest command's `--help`": max(helps),
            "`status`": milliseconds("status", server.frames),
            "`send`, one file": milliseconds("send", chip, "--to", server.frames),
            "`predict`, one file": milliseconds("predict", MODEL, chip),
            "`inspect`, a checkpoint": milliseconds("inspect", CHECKPOINT),
        }
    return markdown(["start to finish", "ms"], [(name, f"{ms:.0f}") for name, ms in times.items()])


if __name__ == "__main__":
    print(hardware(), end="\n\n")
    for part in (frames, options, files, training, start):
        if part.__name__ in (sys.argv[4:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as name:
                print(part(Path(name)), flush=True)
