"""Options and argument types that several commands share."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kaadar.cli.outputs import new_file

Command = Callable[..., None]

EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SEED = click.IntRange(0, 2**32 - 1)
FOLDER = click.Path(file_okay=False, path_type=Path)


class Between(click.FloatRange):
    """An open range that, unlike click's, lets neither NaN nor infinity through."""

    def __init__(self, low: float, high: float | None = None) -> None:
        super().__init__(low, high, min_open=True, max_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


def shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*){0,2}", text):
        raise click.BadParameter(f"{text!r} is not a shape such as 64, 32x48 or 2x32x32")
    return tuple(map(int, re.split("[x,]", text)))


def axes(text: str) -> str:
    letters = text.upper()
    if not (
        re.fullmatch("[NTCHWQ]+", letters) and "W" in letters and len(set(letters)) == len(text)
    ):
        raise click.BadParameter(
            f"{text!r} must name each axis once by N, T, C, H, W or Q, with a W"
        )
    return letters


def output(what: str) -> Callable[[Command], Command]:
    return click.option("-o", "--output", type=new_file, metavar="FILE", required=True, help=what)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
label = click.option("--label", metavar="NAME", help="Take all of DATA as this one class.")
force = click.option("--force", is_flag=True, help="Write the model even if the change harms it.")


def negatives(use: str) -> Callable[[Command], Command]:
    meaning = f"Frames that show no class, such as confusers or empty scenes, {use}."
    return click.option("--negatives", type=EXISTING, metavar="DATA", help=meaning)


def csv_file(rows: str) -> Callable[[Command], Command]:
    return click.option("--csv", type=new_file, metavar="FILE", help=f"Also write {rows} as CSV.")


def client_keys(command: Command) -> Command:
    for name, variable, meaning in (
        ("--server-key", "KAADAR_SERVER_KEY", "The server's public .key file."),
        ("--key", "KAADAR_CLIENT_KEY", "This client's .key_secret file."),
    ):
        add = click.option(name, type=FILE, envvar=variable, show_envvar=True, help=meaning)
        command = add(command)
    return command


def motion(command: Command) -> Command:
    """Add the options of learning motion, and pass on as `told` which classes are gestures."""

    @click.option(
        "--gesture",
        "gestures",
        multiple=True,
        metavar="NAME",
        help="Take this class for a gesture, whatever it looks like. May be repeated.",
    )
    @click.option(
        "--state", "states", multiple=True, metavar="NAME", help="Likewise for a lasting state."
    )
    @click.option(
        "--sheet", type=new_file, metavar="FILE", help="Draw the repetitions found, as a PNG."
    )
    @functools.wraps(command)
    def with_told(gestures: tuple[str, ...], states: tuple[str, ...], **others: Any) -> None:
        from kaadar.classes.motions import told

        command(told=told(gestures, states), **others)

    return with_told


def timed_layout(command: Command) -> Command:
    """`file_layout`, with the files' frame rate."""

    @click.option(
        "--rate",
        type=Between(0),
        metavar="HZ",
        help="The frames a second in the files.  [default: what they state]",
    )
    @functools.wraps(command)
    def with_rate(layout: Any, rate: float | None, **others: Any) -> None:
        command(layout=dataclasses.replace(layout, rate=rate), **others)

    return file_layout(with_rate)


def file_layout(command: Command) -> Command:
    """Add the options that say where the frames are in a file, and pass them on as `layout`."""

    @click.option(
        "--array",
        "arrays",
        multiple=True,
        metavar="NAME",
        help="The array to read where a file has several. Repeat it to make channels.",
    )
    @click.option(
        "--frame-axis",
        type=click.Choice(["first", "last", "none"]),
        help="The axis that counts a file's frames; none if it holds one frame.",
    )
    @click.option(
        "--frame-shape", type=shape, metavar="HxW", help="The shape of frames that are stored flat."
    )
    @click.option(
        "--axes",
        type=axes,
        metavar="LETTERS",
        help="What each axis is: N frames, T time in a clip, C channels, H height, W width, Q for "
        "I and Q. For example NHWC, HWQ, or WH to transpose.",
    )
    @click.option("--label-array", metavar="NAME", help="The array that holds a file's labels.")
    @click.option(
        "--radar",
        type=EXISTING,
        metavar="FILE",
        help="For raw frames that do not describe themselves: TI's .cfg or mmWave Studio's JSON, "
        "or a recording with the same settings.",
    )
    @functools.wraps(command)
    def with_layout(
        arrays: tuple[str, ...],
        frame_axis: str | None,
        frame_shape: tuple[int, ...] | None,
        axes: str | None,
        label_array: str | None,
        radar: Path | None,
        **others: Any,
    ) -> None:
        from kaadar.files.front_ends import radar_of  # these import NumPy, and --help must not
        from kaadar.files.layout import Layout

        if axes and frame_axis:
            raise click.UsageError("--axes says where the frames are, so leave out --frame-axis")
        stated = radar_of(radar) if radar else None
        command(layout=Layout(arrays, frame_axis, frame_shape, axes, label_array, stated), **others)

    return with_layout
