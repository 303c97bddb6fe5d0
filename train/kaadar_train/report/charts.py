"""The report's charts, each as a PNG."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kaadar.evaluation.motions import Timeline
from kaadar.evaluation.outcomes import Outcome
from kaadar.model.card import Card
from kaadar.model.frames import Array
from kaadar.motion.pictures import speed_axis
from kaadar.text import printable

MOST_NAMED = 30  # classes; past this, names and counts would overlap
KNOWN, UNSEEN = "#2a6fb0", "#d1622b"


def confusion(outcomes: Sequence[Outcome], classes: Sequence[str]) -> bytes:
    counts = Counter((v.truth, v.nearest if v.novelty <= 1 else None) for v in outcomes)
    truths = sorted({truth for truth, _ in counts}, key=lambda name: (name not in classes, name))
    columns = [*sorted(classes), None]
    table = np.array([[counts[truth, column] for column in columns] for truth in truths])
    shares = table / table.sum(axis=1, keepdims=True)
    axes = _axes("decided", "true class")
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if max(table.shape) <= MOST_NAMED:
        names = [_plain(name or "unknown") for name in columns]
        axes.set_xticks(range(len(columns)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(truths)), [_named(truth, classes) for truth in truths])
        for row, column in np.argwhere(table):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, table[row, column], ha="center", va="center", c=colour, size=8)
    return _png(axes)


def novelty(known: Array, unseen: Array) -> bytes:
    axes = _axes("novelty: reconstruction error over its threshold", "count")
    groups = [(known, "known classes", KNOWN), (unseen, "unseen classes", UNSEEN)]
    for values, name, colour in groups:
        if len(values):
            bins = np.geomspace(0.01, 100, 81).tolist()
            axes.hist(values.clip(0.01, 99.9), bins, alpha=0.65, color=colour, label=name)
    axes.axvline(1, color="black", linestyle="--", label="threshold")
    axes.set_xscale("log")
    axes.legend()
    return _png(axes)


def roc(known: Array, unseen: Array) -> bytes:
    axes = _axes("known frames rejected", "unseen frames rejected")
    cuts = np.unique(np.concatenate([[-np.inf], known, unseen]))
    rejected = [1 - np.searchsorted(np.sort(v), cuts, "right") / len(v) for v in (known, unseen)]
    axes.plot(*rejected, color=KNOWN)
    axes.plot(np.mean(known > 1), np.mean(unseen > 1), "o", color=UNSEEN, label="at the threshold")
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    return _png(axes)


def feature_map(features: Array, truths: Sequence[str], classes: Sequence[str]) -> bytes:
    """The plane in which the classes' means differ most or, with few classes, the features do."""
    axes = _axes("", "")
    labels, names = np.array(truths), sorted(set(truths))
    centred = np.pad(features - features.mean(axis=0), [(0, 0), (0, 1)])
    means = np.array([centred[labels == name].mean(axis=0) for name in names])
    basis = means if len(names) > 2 else np.vstack([centred, np.zeros_like(centred[:1])])
    points = centred @ np.linalg.svd(basis, full_matrices=False)[2][:2].T
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    marks = []
    for number, name in enumerate(names):
        marker, colour = "." if name in classes else "x", palette(number % palette.N)
        x, y = points[labels == name].T
        marks.append(axes.scatter(x, y, s=12, marker=marker, color=colour))
    if len(names) <= 20:
        legend = [_named(name, classes) for name in names]
        axes.legend(marks, legend, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xticks=[], yticks=[])
    return _png(axes)


def timeline(around: Timeline, card: Card) -> bytes:
    """Doppler over time with the true spans, above each class's score and the events."""
    take, decisions, (speeds, unit) = around.take, around.decisions, speed_axis(card)
    rate = take.rate or 1
    times = np.array([decision.seq for decision in decisions]) / rate
    doppler, scores = Figure((10, 3.6), dpi=100, layout="constrained").subplots(2, sharex=True)
    extent = times[0], times[-1] + 1 / rate, speeds[0], speeds[-1] + 1e-9
    doppler.imshow(
        around.profiles[:, : len(speeds)].T, origin="lower", aspect="auto", extent=extent
    )
    for span in take.spans:
        start, stop = span.start / rate, (span.stop or take.frames) / rate
        if start < times[-1] and stop > times[0]:
            doppler.axvspan(start, stop, fill=False, color="white")
            doppler.text(max(start, times[0]), speeds[-1], _plain(span.label), c="white", va="top")
    for name, threshold in list(zip(card.classes, card.thresholds, strict=True))[:MOST_NAMED]:
        errors = [(decision.errors or {}).get(name, np.nan) for decision in decisions]
        scores.semilogy(times, np.divide(errors, threshold), label=" " + _plain(name))
    novelties = np.array([decision.novelty for decision in decisions], float)
    scores.semilogy(times, novelties, "k:", label=" novelty, against rest too")
    scores.axhline(1, color="grey", linewidth=0.8)
    for event in take.events:
        if times[0] <= event.seq / rate <= times[-1]:
            scores.axvline(event.seq / rate, color=UNSEEN)
            scores.text(event.seq / rate, 0.03, " " + _plain(event.label or ""), c=UNSEEN)
    doppler.set(ylabel=f"Doppler, {unit}", xlim=extent[:2])
    scores.set(
        xlabel="seconds" if take.rate else "frames", ylabel="error / threshold", ylim=(0.02, 8)
    )
    scores.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return _png(scores)


def _axes(across: str, up: str) -> Axes:
    return Figure((6, 4.6), dpi=130, layout="constrained").add_subplot(xlabel=across, ylabel=up)


def _png(axes: Axes) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's table has every name
        axes.figure.canvas.print_figure(content, format="png")
    return content.getvalue()


def _named(name: str, classes: Sequence[str]) -> str:
    return _plain(name) + ("" if name in classes else " (unseen)")


def _plain(name: str) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return printable(name)[:24].replace("$", r"\$")
