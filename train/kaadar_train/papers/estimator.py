"""Zhang et al.'s classifier on plain vectors, in scikit-learn's conventions."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kaadar.classes.autoassociators import fit_autoassociator
from kaadar.classes.kernels import plan_kernel
from kaadar.classes.settings import KernelName
from kaadar.model.frames import Array
from kaadar_train.recipe import NAMED, make_recipe


class KernelAutoassociator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One KAA-1 or KAA-2 for each class; a sample goes to the one that reconstructs it best.

    The parameters are the recipe's settings of the same names. Those left at None come from the
    recipe `kaa1` or `kaa2`.
    """

    def __init__(
        self,
        kaa: Literal[1, 2] = 2,
        kernel: KernelName = "gaussian",
        width: float | None = None,
        degree: int | None = None,
        prototypes: int | Literal["all"] = "all",
        components: int | None = None,
        ridge: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.kaa = kaa
        self.kernel = kernel
        self.width = width
        self.degree = degree
        self.prototypes = prototypes
        self.components = components
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "KernelAutoassociator":
        """Fit to (samples, features) `X` and their classes `y`."""
        samples, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        given: dict[str, Any] = {
            name: np.asarray(value).item()  # a parameter search hands over NumPy's scalars
            for name, value in self.get_params().items()
            if value is not None and name != "random_state"
        }
        settings = make_recipe(NAMED.get(f"kaa{self.kaa}", {}) | given).autoassociators
        self.classes_ = np.unique(labels)
        classes = [samples[labels == label] for label in self.classes_]
        self.kernel_ = plan_kernel(classes, settings)
        self.autoassociators_ = [
            fit_autoassociator(own, self.kernel_, settings, self.random_state) for own in classes
        ]
        return self

    def reconstruct(self, X: ArrayLike) -> Array:
        """Each class's reconstruction of each sample, as (samples, classes, features)."""
        samples = self._samples(X)
        return np.stack([each.reconstruct(samples) for each in self.autoassociators_], axis=1)

    def reconstruction_error(self, X: ArrayLike) -> Array:
        """The squared distances from those reconstructions, as (samples, classes)."""
        samples = self._samples(X)
        errors = [each.reconstruction_error(samples) for each in self.autoassociators_]
        return np.stack(errors, axis=1)

    def predict(self, X: ArrayLike) -> Array:
        nearest = self.reconstruction_error(X).argmin(axis=1)
        return self.classes_[nearest]

    def _samples(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)
