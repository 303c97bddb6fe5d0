"""From a trained model to the one ONNX file that a device needs."""

from typing import TYPE_CHECKING

from kaadar.lazy import lazy_attributes

if TYPE_CHECKING:
    from kaadar_export.agreement import Agreement
    from kaadar_export.model_file import export

__all__ = ["Agreement", "export"]

__getattr__ = lazy_attributes(__name__, {"Agreement": "agreement", "export": "model_file"})
