"""The two experiments of Fisher and Principe, with MSTAR vehicles in place of their ISAR data."""

from itertools import islice

import numpy as np
import torch
from matplotlib.figure import Figure

from common import azimuths, markdown, read_chips
from kaadar.model.card import Intake
from kaadar_train.features.network import FeatureNetwork, plan_architecture
from kaadar_train.features.preprocessing import Preprocessing
from kaadar_train.papers.parzen_grid import descend
from kaadar_train.recipe import parse_recipe

EXPERIMENTS = {
    "one-vehicle": (["T72"], [100, 200, 300]),
    "two-vehicles": (["T72", "BMP2"], [150, 300]),
}


def half_turn(mstar, split, vehicle, views=None):
    """A vehicle's maps from 0° to 180°, in order of aspect."""
    chips, _, paths = read_chips(mstar / split / vehicle, 64)
    aspects = azimuths(mstar, paths)
    order = np.argsort(aspects)[: np.count_nonzero(aspects < 180)]
    if views:
        order = order[np.linspace(0, len(order) - 1, views).round().astype(int)]
    return Preprocessing(Intake(shape=(1, 64, 64)))(torch.tensor(chips[order, None, None]))[0]


def cells(paths):
    points = torch.cat(paths).numpy()
    return np.count_nonzero(np.histogram2d(*points.T, bins=4, range=[[-1, 1]] * 2)[0])


def correlation(paths):
    return float(torch.corrcoef(torch.cat(paths).T)[0, 1])


def closeness(paths):
    """The step to the next aspect, over the distance between any two views."""
    return np.mean(
        [path.diff(dim=0).norm(dim=1).mean() / torch.pdist(path).mean() for path in paths]
    )


def draw(row, network, iteration, names, features, maps):
    for axes, (split, paths) in zip(row, features.items(), strict=False):
        for name, path, marker in zip(names, paths, "D^", strict=False):
            axes.plot(*path.T, marker=marker, markersize=3, linewidth=0.5, label=name)
        axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect=1, title=f"{split}, {iteration} iterations")
    row[0].legend(loc="upper right", fontsize=7)
    first = network.linears[0]
    images = first.weight.view(2, 2, 64, 64).permute(0, 2, 1, 3).reshape(128, 128)
    row[2].imshow(images, cmap="gray")
    row[2].set(title="hidden units' weights", xticks=[], yticks=[])
    correlations = torch.corrcoef(first(maps.flatten(1)).tanh().T)
    row[3].imshow(correlations, cmap="RdBu_r", vmin=-1.6, vmax=1.6)
    row[3].set(title="their outputs' correlations", xticks=[], yticks=[])
    for (i, j), value in np.ndenumerate(correlations):
        row[3].text(j, i, f"{value:.2f}", ha="center", va="center")


def vehicles(data):
    settings, rows, figures = parse_recipe("fisher", "chip").features, [], {}
    for title, (names, stops) in EXPERIMENTS.items():
        views = {
            "training": [half_turn(data / "mstar", "train", name, 50) for name in names],
            "test": [half_turn(data / "mstar", "test", name) for name in names],
        }
        torch.manual_seed(0)
        network, maps = (
            FeatureNetwork(plan_architecture((1, 64, 64), settings)),
            torch.cat(views["training"]),
        )
        iterations, figure = (
            descend(network, maps, settings),
            Figure((12, 3 * len(stops)), layout="constrained"),
        )
        for row, stop, count in zip(
            figure.subplots(len(stops), 4), stops, np.diff([0, *stops]), strict=True
        ):
            error = list(islice(iterations, count))[-1]
            with torch.no_grad():
                features = {split: [network(own) for own in each] for split, each in views.items()}
                draw(row, network, stop, names, features, maps)
            both = features.values()
            rows.append(
                [
                    f"{' and '.join(names)}, {stop}",
                    f"{error:.4f}",
                    " / ".join(str(cells(paths)) for paths in both),
                    " / ".join(f"{correlation(paths):.2f}" for paths in both),
                    " / ".join(f"{closeness(paths):.2f}" for paths in both),
                ]
            )
        figures[f"fisher-{title}"] = figure
    heading = ["vehicles, iterations", "equation 4", "cells of 16", "correlation", "closeness"]
    return markdown(heading, rows), figures
