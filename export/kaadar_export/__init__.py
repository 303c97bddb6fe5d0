"""From a trained model to the one ONNX file that a device needs, and changes to that file."""

from typing import TYPE_CHECKING

from kaadar.lazy import lazy_attributes

if TYPE_CHECKING:
    from kaadar_export.agreement import Agreement
    from kaadar_export.api import calibrate, enroll, export, load

__all__ = ["Agreement", "calibrate", "enroll", "export", "load"]

__getattr__ = lazy_attributes(
    __name__,
    {"Agreement": "kaadar_export.agreement", **dict.fromkeys(__all__[1:], "kaadar_export.api")},
)
