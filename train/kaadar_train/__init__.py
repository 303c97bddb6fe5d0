"""The workstation side of kaadar: learn features and autoassociators with PyTorch."""

from typing import TYPE_CHECKING

from kaadar.lazy import lazy_attributes

if TYPE_CHECKING:
    from kaadar_train.arrays import calibrate, enroll, train
    from kaadar_train.checkpoint import load, save
    from kaadar_train.estimator import KernelAutoassociator
    from kaadar_train.model import Model

__all__ = ["KernelAutoassociator", "Model", "calibrate", "enroll", "load", "save", "train"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "KernelAutoassociator": "estimator",
        "Model": "model",
        "calibrate": "arrays",
        "enroll": "arrays",
        "load": "checkpoint",
        "save": "checkpoint",
        "train": "arrays",
    },
)
