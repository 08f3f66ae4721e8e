"""A checkpoint becomes one verified, self-describing streaming ONNX file."""

from .verify import export

__all__ = ["export"]
