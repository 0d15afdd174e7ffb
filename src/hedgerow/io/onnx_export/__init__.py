"""Fitted models as ONNX graphs. Only `export` can be imported without the extra `onnx`."""
