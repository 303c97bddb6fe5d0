"""The workstation side of kaadar: learn features and autoassociators with PyTorch."""

from typing import TYPE_CHECKING

from kaadar.lazy import lazy_attributes

if TYPE_CHECKING:
    from kaadar.classes.model import Model
    from kaadar_train.api import calibrate, enroll, train
    from kaadar_train.checkpoint.file import load, save
    from kaadar_train.papers.estimator import KernelAutoassociator

__all__ = ["KernelAutoassociator", "Model", "calibrate", "enroll", "load", "save", "train"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "KernelAutoassociator": "kaadar_train.papers.estimator",
        "Model": "kaadar.classes.model",
        "calibrate": "kaadar_train.api",
        "enroll": "kaadar_train.api",
        "load": "kaadar_train.checkpoint.file",
        "save": "kaadar_train.checkpoint.file",
        "train": "kaadar_train.api",
    },
)
