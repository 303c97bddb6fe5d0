"""The experiments of Zhang et al., with the models that they compare against."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.decomposition import KernelPCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from torch import nn

from common import markdown
from kaadar import Classifier
from kaadar.evaluation.accuracy import auroc
from kaadar_export import export
from kaadar_train import KernelAutoassociator, train


def vectors(path):
    with np.load(path) as file:
        return file["frames"].reshape(len(file["labels"]), -1).astype(float), file["labels"]


def autoassociative_mlp(samples, hidden, steps):
    """One tanh hidden layer, fitted to give its input back. Returns its error function."""
    torch.manual_seed(0)
    size, inputs = samples.shape[1], torch.tensor(samples).float()
    network = nn.Sequential(nn.Linear(size, hidden), nn.Tanh(), nn.Linear(hidden, size))
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(steps):
        optimiser.zero_grad()
        (network(inputs) - inputs).square().mean().backward()
        optimiser.step()
    network.requires_grad_(False).double()
    return lambda x: np.square(network(torch.tensor(x)).numpy() - x).sum(axis=1)


def kpca_nn(width):
    pca = KernelPCA(40, kernel="rbf", gamma=1 / width, random_state=0)
    return make_pipeline(pca, KNeighborsClassifier(1))


def usps(data):
    (x, y), (test_x, test_y) = (vectors(data / "usps" / f"{n}.npz") for n in ("train", "test"))
    kaas = {order: KernelAutoassociator(order).fit(x, y) for order in (1, 2)}
    mlps = [autoassociative_mlp(x[y == digit], 20, 600) for digit in range(10)]
    with tempfile.TemporaryDirectory() as folder:
        export(train(x.reshape(-1, 16, 16), y, kind="image"), Path(folder, "model.onnx"))
        decisions = Classifier(Path(folder, "model.onnx")).classify(test_x.reshape(-1, 16, 16))
    results = [
        ("KAA-1", kaas[1].predict(test_x), "4.38%"),
        ("KAA-2", kaas[2].predict(test_x), "4.68%"),
        ("KPCA-NN", kpca_nn(kaas[2].kernel_.width).fit(x, y).predict(test_x), "6.15%"),
        ("AA-MLP", np.argmin([error(test_x) for error in mlps], axis=0), "7.42%"),
        ("SVM", SVC(C=10).fit(x, y).predict(test_x), "4.4%"),
        ("the full model, `--kind image`", [int(d.nearest) for d in decisions], ""),
    ]
    rows = [(name, f"{np.mean(got != test_y):.2%}", paper) for name, got, paper in results]

    originals = np.stack([test_x[test_y == digit][0] for digit in range(6)])
    panels = {
        "original": originals[:, None],
        **{f"by KAA-{n} for 0 to 5": kaa.reconstruct(originals)[:, :6] for n, kaa in kaas.items()},
    }
    figure = Figure((9, 4.4), layout="constrained")
    for axes, (title, tiles) in zip(
        figure.subplots(1, 3, width_ratios=[1, 6, 6]), panels.items(), strict=True
    ):
        sheet = tiles.reshape(6, -1, 16, 16).transpose(0, 2, 1, 3).reshape(96, -1)
        axes.imshow(sheet, cmap="gray_r", vmin=-1, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    return markdown(["test error", "here", "paper"], rows), {"usps": figure}


def spiral(data):
    def points(angles, offset=0.0):
        radii = 0.1 + 0.9 * (angles + offset) / (4 * np.pi)
        return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)

    random = np.random.default_rng(0)
    samples = points(4 * np.pi * np.sqrt(np.linspace(0, 1, 200)))
    errors = {"AA-MLP": autoassociative_mlp(samples, 12, 5000)}
    for order in (1, 2):
        settings = {"width": 0.04} if order == 1 else {"width": 0.1, "components": 20, "ridge": 0.1}
        kaa = KernelAutoassociator(order, **settings).fit(samples, np.zeros(len(samples)))
        errors[f"KAA-{order}"] = lambda x, kaa=kaa: kaa.reconstruction_error(x)[:, 0]
    angles = random.uniform(0, 3 * np.pi, 500)
    on, between = points(angles), points(angles, offset=np.pi)
    rows = [(name, f"{auroc(error(on), error(between)):.2f}") for name, error in errors.items()]

    plane = np.stack(np.meshgrid(*[np.linspace(-1.2, 1.2, 160)] * 2), axis=-1).reshape(-1, 2)
    figure = Figure((11, 3), layout="constrained")
    first, *others = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": [], "aspect": 1})
    first.plot(*samples.T, "k.", markersize=3)
    first.set(title="patterns", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2))
    for axes, (name, error) in zip(others, errors.items(), strict=True):
        surface = np.sqrt(error(plane)).reshape(160, 160)
        axes.imshow(surface, cmap="gray", origin="lower", vmin=0, vmax=np.quantile(surface, 0.7))
        axes.set_title(name)
    heading = ["model", "AUROC for telling points on the spiral from points between its turns"]
    return markdown(heading, rows), {"spiral": figure}


def umist(data, splits=10):
    faces, people = vectors(data / "umist" / "faces.npz")
    sigmas = np.array([0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4])  # over the spread within a person
    errors = {name: np.zeros(len(sigmas)) for name in ("KAA-1", "KAA-2", "KPCA-NN", "1-NN")}
    for seed in range(splits):
        random, chosen = np.random.default_rng(seed), np.zeros(len(people), bool)
        for person in np.unique(people):
            chosen[random.choice(np.flatnonzero(people == person), 6, replace=False)] = True
        known, new = (faces[chosen], people[chosen]), (faces[~chosen], people[~chosen])
        for column, sigma in enumerate(sigmas):
            kaas = [KernelAutoassociator(n, width=2 * sigma**2).fit(*known) for n in (1, 2)]
            rivals = [kpca_nn(kaas[0].kernel_.width), KNeighborsClassifier(1)]
            for name, model in zip(errors, [*kaas, *(r.fit(*known) for r in rivals)], strict=True):
                errors[name][column] += 100 * (1 - model.score(*new)) / splits
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="σ over the spread within a person", ylabel="error, %")
    for name, curve in errors.items():
        axes.semilogx(sigmas, curve, "--" if name == "1-NN" else "o-", label=name)
    axes.set_xticks(sigmas, map(str, sigmas))
    axes.minorticks_off()
    axes.legend()
    rows = [(name, *(f"{value:.1f}" for value in curve)) for name, curve in errors.items()]
    return markdown(["error in % at σ =", *sigmas], rows), {"umist": figure}
