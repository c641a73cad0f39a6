"""The only importer of onnxruntime: the environment, sessions and the two engines."""
