import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

from kaadar.errors import SettingError
from kaadar_train import KernelAutoassociator
from kaadar_train.autoassociators import fit_autoassociator
from kaadar_train.kernels import Kernel, kernel_pca
from kaadar_train.recipe import Recipe

SAMPLES, PROBES = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 40, 5)))
ORACLES = {
    "gaussian": {"kernel": "rbf", "gamma": 1 / 9},
    "polynomial": {"kernel": "poly", "gamma": 1 / 9, "degree": 2, "coef0": 1},
    "sigmoid": {"kernel": "sigmoid", "gamma": 1 / 9, "coef0": 0},
}


def fit(samples, kernel="gaussian", **settings):
    return fit_autoassociator(samples, Kernel(kernel, 9), Recipe(prototypes="all", **settings), 0)


@pytest.mark.parametrize("name", ORACLES)
def test_kernels_and_their_components_match_scikit_learn(name):
    kernel, settings = Kernel(name, 9), dict(ORACLES[name])
    components = KernelPCA(4, **settings).fit(SAMPLES.numpy()).transform(PROBES.numpy())
    products = pairwise_kernels(PROBES.numpy(), SAMPLES.numpy(), settings.pop("kernel"), **settings)
    projection, offset = kernel_pca(kernel(SAMPLES, SAMPLES), 4)
    assert np.allclose(kernel(PROBES, SAMPLES), products)
    assert np.allclose((kernel(PROBES, SAMPLES) @ projection + offset).abs(), np.abs(components))


def test_kaa1_is_kernel_ridge_regression_onto_the_samples():
    oracle = KernelRidge(alpha=0.3, **ORACLES["gaussian"]).fit(SAMPLES.numpy(), SAMPLES.numpy())
    ours = fit(SAMPLES, kaa=1, ridge=0.3, components=40).reconstruct(PROBES)
    assert np.allclose(ours, oracle.predict(PROBES.numpy()), atol=1e-4)


def test_kaa2_is_the_least_squares_polynomial_of_equation_10():
    components = KernelPCA(3, **ORACLES["gaussian"]).fit(SAMPLES.numpy())
    known, new = (
        PolynomialFeatures(2).fit_transform(components.transform(x.numpy()))
        for x in (SAMPLES, PROBES)
    )
    oracle = new @ np.linalg.lstsq(known, SAMPLES.numpy(), rcond=None)[0]
    assert np.allclose(fit(SAMPLES, components=3, ridge=0).reconstruct(PROBES), oracle, atol=1e-4)


@pytest.mark.parametrize("kaa", [1, 2])
@pytest.mark.parametrize("kernel", ORACLES)
@pytest.mark.parametrize("distinct", [1, 3])
def test_duplicates_and_singular_kernels_are_still_reconstructed(kaa, kernel, distinct):
    autoassociator = fit(SAMPLES[:distinct].repeat(10, 1), kernel, kaa=kaa, ridge=0)
    assert autoassociator.reconstruction_error(SAMPLES[:distinct]).max() < 1e-6
    assert autoassociator.reconstruction_error(PROBES).isfinite().all()


def test_a_reduced_set_has_that_many_prototypes_even_among_duplicates():
    reduced = fit_autoassociator(
        SAMPLES[:4].repeat(10, 1), Kernel("gaussian", 9), Recipe(prototypes=8), 0
    )
    assert reduced.prototypes.shape == (8, 5)
    assert reduced.readout.isfinite().all()


def test_too_many_prototypes_are_refused_at_once():
    with pytest.raises(SettingError, match="at most 5000"):
        fit(torch.zeros(5001, 2))


@pytest.mark.parametrize("kaa", [1, 2])
def test_the_estimator_works_in_cross_validation(kaa):
    assert cross_val_score(KernelAutoassociator(kaa), *load_digits(return_X_y=True)).mean() > 0.96


def test_the_estimators_errors_are_those_of_its_reconstructions():
    samples = SAMPLES.numpy()
    estimator = KernelAutoassociator(prototypes=np.int64(6)).fit(samples, np.arange(40) % 2)
    distances = np.square(estimator.reconstruct(samples) - samples[:, None]).sum(axis=2)
    assert np.allclose(estimator.reconstruction_error(samples), distances)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_keeps_scikit_learns_conventions():
    check_estimator(KernelAutoassociator())
