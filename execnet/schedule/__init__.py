"""Decides when and on which thread an inference runs. Knows nothing of ONNX."""
