"""A checkpoint becomes one verified, self-describing streaming ONNX file."""
