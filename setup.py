"""Builds the native engine when there is a compiler. Everything else is in pyproject.toml."""

import sys

from setuptools import Extension, setup

# Loaded with ctypes and free of Python's API, so one build serves every Python version.
native = Extension(
    "execnet_bench.runtimes.onnx._native",
    sources=["execnet/runtimes/onnx/native.c"],
    extra_compile_args=["-O2", "-std=c11"],
    py_limited_api=True,
    optional=True,
)
setup(ext_modules=[] if sys.platform == "win32" else [native], options={"bdist_wheel": {"py_limited_api": "cp311"}})
