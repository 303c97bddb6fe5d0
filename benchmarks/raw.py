"""Raw TI frames: decoding and maps beside xwr's, and the card's UDP stream through a real server.

python benchmarks/raw.py maps [DATA/raw/ti]
python benchmarks/raw.py live [MINUTES]
python benchmarks/raw.py files
"""

import json
import os
import re
import socket
import struct
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import psutil

from common import WORK, hardware, markdown, measured
from kaadar import Client, shortcuts
from kaadar.radar.description import FrontEnd
from kaadar.radar.maps import form_maps
from kaadar.radar.ti_settings import from_cfg
from kaadar.radar.transforms import hann
from kaadar.radar.words import samples_of
from kaadar.server.process import ServerProcess
from kaadar_train.echoes import Targets, as_words, echoes

SETTINGS = """channelCfg 15 5 0
adcCfg 2 1
adcbufCfg -1 0 1 1 1
profileCfg 0 77 100 6 60 0 0 70 1 256 5209 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
chirpCfg 1 1 0 0 0 0 0 4
frameCfg 0 1 64 0 33.333 1 0
"""
RADAR, RATE, PAYLOAD = from_cfg(SETTINGS), 30, 1456


def walking(frames, speed, seed=0):
    """Someone who keeps coming or going between one and two metres, before a wall."""
    ranges = 1 + speed * np.arange(frames)[:, None] / RATE % 1
    columns = [(ranges, 4.0), (speed, 0.0), (0.3, 0.0), (300.0, 200.0)]
    targets = Targets(*(np.hstack([0 * ranges + a, 0 * ranges + b]) for a, b in columns))
    return as_words(echoes(RADAR, targets, np.random.default_rng(seed)), RADAR)


def maps(real=None):
    from xwr.rsp import iq_from_iiqq
    from xwr.rsp.numpy import AWR1642Boost

    def theirs(frames, beams):
        cells = windowed.doppler_range(iq_from_iiqq(frames.reshape(-1, 64, 2, 4, 512)))
        pairs = [(0, 1), (1, 2)] if beams else []
        channels = [np.abs(cells).mean(axis=(2, 3))]
        return channels + [
            np.abs(1j * cells[:, :, :, a] + cells[:, :, :, b]).mean(2) for a, b in pairs
        ]

    def difference(frames, q_first):
        """xwr's Hann window is another, so its transform is given samples under kaadar's."""
        radar = from_cfg(SETTINGS.replace("-1 0 1", f"-1 0 {int(q_first)}"))
        samples = iq_from_iiqq(frames.reshape(-1, 64, 2, 4, 512), sample_swap=not q_first)
        window = (hann(64).reshape(-1, 1, 1, 1) * hann(256)).astype(np.float32)
        cells = AWR1642Boost().doppler_range(samples * window)
        wanted = np.abs(cells).mean(axis=(2, 3)).swapaxes(1, 2)
        gap = np.abs(form_maps(frames, FrontEnd(radar, 256))[:, 0] - wanted).max() / wanted.max()
        return np.array_equal(samples_of(frames, radar).ravel(), samples.ravel()), f"{gap:.1e}"

    shortcuts.keep_freed_memory()
    frame, windowed = walking(1, 0.8), AWR1642Boost(window=True)
    rows = [("simulated, Q first", *difference(walking(4, -0.8), True))]
    if real:
        words = np.fromfile(Path(real, "two-lanes.bin"), "<i2").reshape(-1, *RADAR.raw_shape)
        rows.append(("a real capture, I first", *difference(words, False)))
    print(markdown(["against xwr", "samples equal", "largest difference, of the peak"], rows))

    ways = {
        "xwr, magnitude and two beams": lambda: theirs(frame, True),
        "xwr, magnitude alone": lambda: theirs(frame, False),
        "kaadar, all ranges": lambda: form_maps(frame, FrontEnd(RADAR, 256)),
        "kaadar, the nearest quarter": lambda: form_maps(frame, FrontEnd(RADAR, 64)),
    }
    times = {name: [] for name in ways}
    for _ in range(30):
        for name, way in ways.items():
            began = time.perf_counter()
            for _ in range(30):
                way()
            times[name].append((time.perf_counter() - began) / 30)
    same, alone, *_ = medians = [np.median(each) for each in times.values()]
    rows = [
        (name, f"{1e6 * own:.0f}", f"{same / own:.2f}", f"{alone / own:.2f}")
        for name, own in zip(ways, medians, strict=True)
    ]
    print(markdown(["a frame of 64x8x256", "µs", "against the first", "the second"], rows))


def trained():
    model = WORK / "raw.onnx"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "profile.cfg").write_text(SETTINGS)
        for name, speed in (("coming", -0.8), ("going", 0.8)):
            Path(folder, name).mkdir()
            for seed in range(2):
                walking(120, speed, seed).tofile(Path(folder, name, f"{seed}.bin"))
        measured("train", folder, "--window", 24, "--recipe", "steps=100", "-o", f"{model}.kaa")
    measured("export", f"{model}.kaa", "-o", model)
    return model


def stream(model, frames, loss):
    """Send at the card's pace. Gives the counters, the frames with holes, and the core's share."""
    content, random = walking(30, 0.8).tobytes() * 2, np.random.default_rng(0)
    size, holed = len(content) // 60, set()
    with (
        ServerProcess(model, "--dca1000", "127.0.0.1:0") as server,
        Client(server.frames) as client,
        socket.socket(type=socket.SOCK_DGRAM) as card,
    ):
        card.connect(("127.0.0.1", int(re.search(r"DCA1000 on .*:(\d+)", "".join(server.log))[1])))
        process, began = psutil.Process(server.process.pid), time.monotonic()
        before = sum(process.cpu_times()[:2])
        for number, count in enumerate(range(0, frames * size, PAYLOAD)):
            start, length = count % (30 * size), min(PAYLOAD, frames * size - count)
            if number % 16 == 0:
                time.sleep(max(began + count / size / RATE - time.monotonic(), 0))
            if loss and random.random() < loss:
                holed |= {count // size, (count + length - 1) // size}
            else:
                card.send(
                    struct.pack("<IQ", number + 1, count)[:10] + content[start : start + length]
                )
        share = (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began)
        time.sleep(2)  # until the server gives up on the last holes
        return client.status()["counters"], len(holed), share


def live(minutes=10):
    model, rows = trained(), []
    for frames, loss in ((int(60 * RATE * float(minutes)), 0), (20 * RATE, 0.01)):
        counters, holed, share = stream(model, frames, loss)
        rows.append(
            (f"{loss:.0%}", frames, holed, counters["decided"], counters["lost"], f"{share:.0%}")
        )
    print(markdown(["dropped", "frames", "with holes", "decided", "lost", "of a core"], rows))


def files():
    model, rows = trained(), []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "profile.cfg").write_text(SETTINGS)
        content = walking(30, 0.8).tobytes()
        for part in range(3):
            Path(folder, f"a_Raw_{part}.bin").write_bytes(content * 68)
        for command in (["inspect", folder, "--json"], ["predict", model, folder]):
            output, seconds, memory = measured(*command)
            frames = (
                json.loads(output)["frames"] if "--json" in command else len(output.splitlines())
            )
            rows.append((command[0], frames, f"{seconds:.1f}", f"{memory:.0f}"))
    print(markdown(["3 GiB in three files", "frames", "s", "MiB"], rows))


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    print(f"{hardware()}\n")
    {"maps": maps, "live": live, "files": files}[sys.argv[1]](*sys.argv[2:])
