"""The `kaadar` command: a table of commands, each imported only when it is run."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from kaadar.errors import KaadarError
from kaadar.logs import log_to_stderr
from kaadar.text import printable

# The one place where the runtime names the packages that depend on it.
COMMANDS = {
    "demo": ("kaadar_export.commands.demo", "See the whole job on a simulated radar."),
    "simulate": (
        "kaadar_train.commands.simulate",
        "Write labelled chips, or raw gesture captures.",
    ),
    "inspect": ("kaadar.cli.inspect", "Show a model's card, or what would be read from data."),
    "record": ("kaadar.cli.record", "Record a class from a live sensor, with no model."),
    "train": ("kaadar_train.commands.train", "Learn classes from labelled frames."),
    "enroll": ("kaadar_export.commands.enroll", "Add, replace or remove classes in seconds."),
    "calibrate": ("kaadar_export.commands.calibrate", "Set thresholds from frames made on site."),
    "export": ("kaadar_export.commands.export", "Turn a checkpoint into one ONNX file."),
    "predict": ("kaadar.cli.predict", "Decide on the frames in files."),
    "scan": ("kaadar.cli.scan", "Find the objects in whole scenes."),
    "eval": ("kaadar.cli.evaluate", "Measure a model on labelled frames."),
    "serve": ("kaadar.cli.serve", "Serve a model over ZeroMQ."),
    "send": ("kaadar.cli.send", "Send the frames in files to a server."),
    "watch": ("kaadar.cli.watch", "Show a server's decisions or events as they come."),
    "mqtt": ("kaadar.cli.mqtt", "Pass events on to an MQTT broker and Home Assistant."),
    "status": ("kaadar.cli.status", "Ask a server how it is."),
    "keygen": ("kaadar.cli.keygen", "Make a key pair for encryption."),
    "bench": ("kaadar.cli.bench", "Measure a model's speed and memory on this device."),
}
CHECKPOINT_READER = "kaadar_train.checkpoint.header"
MODEL_FILES = "kaadar_export.api"
DEMO_SENSOR = "kaadar_export.demo_sensor"
REPORT_WRITER = "kaadar_train.report.page"

EXTRAS = {
    **dict.fromkeys(("h5py", "imagecodecs", "pymatreader", "tifffile"), "files"),
    **dict.fromkeys(("onnx", "spox"), "learn"),
    **dict.fromkeys(
        ("jinja2", "matplotlib", "safetensors", "threadpoolctl", "torch", "tqdm"), "train"
    ),
    "prometheus_client": "metrics",
    "aiohttp": "web",
    "paho": "mqtt",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting more only takes time
        return import_module(COMMANDS[cmd_name][0]).command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        log_to_stderr()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot spell every name
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (extra := EXTRAS.get((error.name or "").partition(".")[0])) is None:
                raise
            problem = (
                f"this needs {error.name}, from the `{extra}` extra: install kaadar[{extra}], "
                f'for example with pip install ".[{extra}]" in a checkout'
            )
        except BrokenPipeError:  # as after `| head`; click ends quietly
            raise
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except KaadarError as error:
            problem = str(error)
        except MemoryError:
            problem = "out of memory"
        raise click.ClickException(printable(problem))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kaadar", message="kaadar %(version)s")
def main() -> None:
    """Learn to recognise radar frames, and serve the result on a small device."""
