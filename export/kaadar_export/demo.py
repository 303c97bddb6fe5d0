"""The whole job, from simulated chips to a subscriber's decisions."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from kaadar import Client, Decision, Subscriber
from kaadar.cli.display import verdict
from kaadar.errors import NoAnswerError
from kaadar.model.frames import Frames
from kaadar.server.process import ServerProcess
from kaadar_export.api import export
from kaadar_train import hand
from kaadar_train.api import train
from kaadar_train.simulator import UNSEEN, VEHICLES, simulate

TRAINING_CHIPS, STREAMED_CHIPS, SHOWN_CHIPS = 240, 40, 4
REPETITIONS, WINDOW = 20, "1.2s"
RECIPE = "steps=600"
SHADES = " .:-=+*#%@"


def run_demo(folder: Path, seed: int) -> None:
    _heading(f"1. Simulating {TRAINING_CHIPS} chips each of {', '.join(VEHICLES)}")
    chips = np.concatenate([simulate(name, TRAINING_CHIPS, 2 * seed) for name in VEHICLES])
    streams = {name: simulate(name, STREAMED_CHIPS, 2 * seed + 1) for name in VEHICLES | UNSEEN}
    click.echo(_gallery({name: frames[STREAMED_CHIPS // 8] for name, frames in streams.items()}))

    _heading(f"2. Training, without the {', '.join(UNSEEN)}")
    labels = np.repeat(list(VEHICLES), TRAINING_CHIPS)
    model = train(chips, labels, seed=seed, recipe=RECIPE, progress=True)
    click.echo(f"held-out accuracy {model.provenance['held_out_accuracy']:.1%}")

    _heading("3. Exporting to ONNX")
    click.echo(export(model, folder / "model.onnx"))

    with (
        ServerProcess(folder / "model.onnx") as server,
        Subscriber(server.decisions) as subscriber,
        Client(server.frames, "turntable") as client,
    ):
        _heading(f"4. Streaming new chips to the server at {server.frames}, and subscribing")
        results = {
            name: _stream(name, frames, client, subscriber) for name, frames in streams.items()
        }

    _heading("5. Result")
    for name, decisions in results.items():
        wanted = name if name in VEHICLES else None
        right = sum(decision.label == wanted for decision in decisions)
        called = "recognised" if wanted else "called unknown (never trained on)"
        click.echo(f"{name:9} {right} of {len(decisions)} {called}")


def run_page_demo(folder: Path, seed: int, address: str) -> None:
    _heading(f"1. Simulating {REPETITIONS} repetitions each of {', '.join(hand.GESTURES)}")
    takes = [
        hand.Hand([seed, n]).repeat(name, REPETITIONS)[0] for n, name in enumerate(hand.GESTURES)
    ]
    (folder / "profile.cfg").write_text(hand.SETTINGS)

    _heading(f"2. Training, without the {', '.join(hand.UNSEEN)}")
    options: dict[str, Any] = {"radar": folder / "profile.cfg", "seed": seed, "recipe": RECIPE}
    model = train(takes, list(hand.GESTURES), window=WINDOW, progress=True, **options)
    export(model, folder / "gestures.onnx")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        ServerProcess(folder / "gestures.onnx", "--web", address, "--demo") as server,
    ):
        _heading(f"3. Open {server.page} in a browser. Ctrl-C ends the demo")
        click.echo(f"Try the gestures, and then teach it the {', '.join(hand.UNSEEN)}.")
        server.process.wait()


def _stream(
    name: str, frames: Frames, client: Client, subscriber: Subscriber[Decision]
) -> list[Decision]:
    decisions = []
    for index, frame in enumerate(frames):
        client.send(frame)
        if (decision := subscriber.receive(timeout=10)) is None:
            raise NoAnswerError("the server published no decision")
        decisions.append(decision)
        if index % (len(frames) // SHOWN_CHIPS) == 0:
            said = click.style(verdict(decision), fg="green" if decision.label else "yellow")
            click.echo(f"frame {decision.seq:3}  shows {name:9} ->  {said}")
            time.sleep(0.1 * sys.stdout.isatty())  # slow enough to follow
    return decisions


def _gallery(chips: dict[str, Frames]) -> str:
    """Chips side by side, in characters."""
    panels = []
    for name, chip in chips.items():
        cells = chip[8:56, 10:55].reshape(8, 6, 15, 3).mean(axis=(1, 3))
        floor = np.median(cells)
        shades = ((cells - floor) / (cells.max() - floor)).clip(0) * (len(SHADES) - 1)
        rows = ["".join(SHADES[shade] for shade in row) for row in shades.round().astype(int)]
        panels.append([*rows, name.center(15)])
    return "\n".join(" ".join(row).rstrip() for row in zip(*panels, strict=True))


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
