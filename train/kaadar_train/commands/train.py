from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import click

from kaadar.classes.settings import CALIBRATION
from kaadar.cli import options
from kaadar.cli.outputs import spare_inputs
from kaadar.files.layout import Layout, open_frames
from kaadar.model.card import Kind, Scale
from kaadar.text import printable


@click.command()
@click.argument("data", type=options.EXISTING)
@options.output("The checkpoint to write, such as model.kaa.")
@click.option("--size", type=options.shape, metavar="N|HxW", help="Crop or pad frames to this.")
@click.option(
    "--kind",
    type=click.Choice(get_args(Kind)),
    help="Decides which distortions to learn.  [default: chip, or range-doppler with --window]",
)
@click.option(
    "--window",
    default="1",
    metavar="N|Ns",
    help="Learn motion over N frames, or seconds as in 1.2s.",
)
@options.motion
@click.option(
    "--scale",
    type=click.Choice(get_args(Scale)),
    help="What the values are.  [default: magnitude, or db if many frames are negative]",
)
@click.option(
    "--max-range",
    type=options.Between(0),
    metavar="METRES",
    help="Of raw frames, keep no more.  [default: somewhat past whatever moves or differs]",
)
@click.option("--val", type=options.EXISTING, help="Set thresholds on this, holding nothing out.")
@click.option("--unlabelled", type=options.EXISTING, help="More frames to learn features from.")
@options.negatives("to learn as unknown")
@click.option(
    "--accept",
    type=options.Between(0, 1),
    default=CALIBRATION.accept,
    show_default=True,
    help="The share of known frames to accept.",
)
@click.option("--seed", type=options.SEED, default=0, show_default=True)
@click.option(
    "--recipe",
    default="default",
    metavar="NAME[,SETTING=VALUE...]",
    help="default, fisher, kaa1 or kaa2, with any settings changed.",
)
@options.timed_layout
def command(
    data: Path,
    output: Path,
    val: Path | None,
    unlabelled: Path | None,
    negatives: Path | None,
    max_range: float | None,
    window: str,
    sheet: Path | None,
    layout: Layout,
    **choices: Any,
) -> None:
    """Learn the classes in DATA.

    DATA is a folder with a subfolder per class, a file of frames with their labels, or a CSV list
    with the columns path, label and optionally start, stop.
    """
    for written in (output, sheet):
        spare_inputs(written, data, val, unlabelled, negatives)
    from kaadar.classes.labelled import NO_LABEL
    from kaadar.cli.reading import draw_repetitions, read_data_set, read_files, read_negatives
    from kaadar.files.front_ends import plan_from_files
    from kaadar.files.geography import common_spacing
    from kaadar.files.listing import find_labelled
    from kaadar_train.checkpoint.file import save
    from kaadar_train.training import Options, train_model, window_frames

    files = find_labelled(data)
    front_end = plan_from_files(files, layout, max_range)
    with open_frames(files[0].path, layout) as parts:
        rate = layout.rate_of(parts[0])
    choices |= {"front_end": front_end, "rate": rate, "window": window_frames(window, rate)}
    choices["spacing"] = common_spacing([file.path for file in files])
    layout = replace(layout, front_end=front_end, window=choices["window"])
    frames = read_files(files, layout)
    if unlabelled:
        frames = chain(frames, read_data_set(unlabelled, layout, NO_LABEL))
    validation = read_data_set(val, layout) if val else None
    model = train_model(
        frames, validation, read_negatives(negatives, layout), Options(**choices, progress=True)
    )
    save(model, output)
    draw_repetitions(model, sheet)
    click.echo(f"{model.account}\n")
    click.echo(printable(f"wrote {output}"))
    facts = model.provenance
    if len(model.names) == 1:
        click.echo(
            f"this is a novelty detector for the one class {model.names[0]!r}, so it has no "
            "accuracy; for several classes, give each a folder or use a list"
        )
    else:
        click.echo(
            f"held-out accuracy {facts['held_out_accuracy']:.2%} on {facts['held_out']} examples, "
            "by nearest class"
        )
