import numpy as np
import pytest
import scipy.cluster
import scipy.stats
from sklearn.datasets import load_digits
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

from kaadar.classes.autoassociators import fit_autoassociator
from kaadar.classes.kernels import Kernel, kernel_pca
from kaadar.classes.settings import AutoassociatorSettings as Settings
from kaadar.classes.thresholds import student_quantile
from kaadar.errors import SettingError
from kaadar_train import KernelAutoassociator

SAMPLES, PROBES = np.random.default_rng(0).normal(size=(2, 40, 5))
ORACLES = {
    "gaussian": {"kernel": "rbf", "gamma": 1 / 9},
    "polynomial": {"kernel": "poly", "gamma": 1 / 9, "degree": 2, "coef0": 1},
    "sigmoid": {"kernel": "sigmoid", "gamma": 1 / 9, "coef0": 0},
}


def fit(samples, kernel="gaussian", **settings):
    return fit_autoassociator(samples, Kernel(kernel, 9), Settings(prototypes="all", **settings), 0)


@pytest.mark.parametrize("name", ORACLES)
def test_kernels_and_their_components_match_scikit_learn(name):
    kernel, settings = Kernel(name, 9), dict(ORACLES[name])
    components = KernelPCA(4, **settings).fit(SAMPLES).transform(PROBES)
    products = pairwise_kernels(PROBES, SAMPLES, settings.pop("kernel"), **settings)
    projection, offset = kernel_pca(kernel(SAMPLES, SAMPLES), 4)
    assert np.allclose(kernel(PROBES, SAMPLES), products)
    assert np.allclose(np.abs(kernel(PROBES, SAMPLES) @ projection + offset), np.abs(components))


def test_kaa1_is_kernel_ridge_regression_onto_the_samples():
    oracle = KernelRidge(alpha=0.3, **ORACLES["gaussian"]).fit(SAMPLES, SAMPLES)
    ours = fit(SAMPLES, kaa=1, ridge=0.3, components=40).reconstruct(PROBES)
    assert np.allclose(ours, oracle.predict(PROBES), atol=1e-4)


def test_kaa2_is_the_least_squares_polynomial_of_equation_10():
    components = KernelPCA(3, **ORACLES["gaussian"]).fit(SAMPLES)
    known, new = (
        PolynomialFeatures(2).fit_transform(components.transform(x)) for x in (SAMPLES, PROBES)
    )
    oracle = new @ np.linalg.lstsq(known, SAMPLES, rcond=None)[0]
    assert np.allclose(fit(SAMPLES, components=3, ridge=0).reconstruct(PROBES), oracle, atol=1e-4)


@pytest.mark.parametrize("kaa", [1, 2])
@pytest.mark.parametrize("kernel", ORACLES)
@pytest.mark.parametrize("distinct", [1, 3])
def test_duplicates_and_singular_kernels_are_still_reconstructed(kaa, kernel, distinct):
    autoassociator = fit(SAMPLES[:distinct].repeat(10, 0), kernel, kaa=kaa, ridge=0)
    assert autoassociator.reconstruction_error(SAMPLES[:distinct]).max() < 1e-6
    assert np.isfinite(autoassociator.reconstruction_error(PROBES)).all()


def test_a_reduced_set_has_that_many_prototypes_even_among_duplicates():
    reduced = fit_autoassociator(
        SAMPLES[:4].repeat(10, 0), Kernel("gaussian", 9), Settings(prototypes=8), 0
    )
    assert reduced.prototypes.shape == (8, 5)
    assert np.isfinite(reduced.readout).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_small_change_of_the_samples_moves_the_prototypes_little(seed):
    samples, change = np.random.default_rng(seed).normal(size=(2, 1000, 20))
    first, second = (
        fit_autoassociator(each, Kernel("gaussian", 9), Settings(), seed).prototypes
        for each in (samples, samples + 1e-3 * change)
    )
    assert np.abs(first - second).max() < 0.05


def test_with_no_softness_prototypes_are_the_centres_that_k_means_finds(monkeypatch):
    monkeypatch.setattr(Settings, "clustering_softness", 0)
    start = SAMPLES[np.random.default_rng(3).permutation(40)[:6]]
    reduced = fit_autoassociator(SAMPLES, Kernel("gaussian", 9), Settings(prototypes=6), seed=3)
    assert np.allclose(
        reduced.prototypes, scipy.cluster.vq.kmeans2(SAMPLES, start, minit="matrix")[0]
    )


@pytest.mark.parametrize("freedom", [2, 5, 40, 100_000])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99, 0.99999])
def test_students_quantile_matches_scipy(freedom, share):
    wanted = scipy.stats.t.ppf(share, freedom)
    assert student_quantile(freedom, share) == pytest.approx(wanted, rel=1e-3, abs=1e-6)


def test_too_many_prototypes_are_refused_at_once():
    with pytest.raises(SettingError, match="at most 5000"):
        fit(np.zeros((5001, 2)))


@pytest.mark.parametrize("kaa", [1, 2])
def test_the_estimator_works_in_cross_validation(kaa):
    assert cross_val_score(KernelAutoassociator(kaa), *load_digits(return_X_y=True)).mean() > 0.96


def test_the_estimators_errors_are_those_of_its_reconstructions():
    samples = SAMPLES
    estimator = KernelAutoassociator(prototypes=np.int64(6)).fit(samples, np.arange(40) % 2)
    distances = np.square(estimator.reconstruct(samples) - samples[:, None]).sum(axis=2)
    assert np.allclose(estimator.reconstruction_error(samples), distances)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_keeps_scikit_learns_conventions():
    check_estimator(KernelAutoassociator())
