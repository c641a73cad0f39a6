"""Builds the native engine and scheduler when there is a compiler. Everything else is in pyproject.toml."""

import sys

from setuptools import Extension, setup


def native(folder: str) -> Extension:
    """Loaded with ctypes and free of Python's API, so one build serves every Python version."""
    return Extension(
        f"execnet_bench.{folder.replace('/', '.')}._native",
        sources=[f"execnet/{folder}/native.c"],
        depends=["execnet/support/clock.h"],
        extra_compile_args=["-O2", "-std=c11", "-pthread"],
        extra_link_args=["-pthread"],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[]
    if sys.platform == "win32"
    else [native("runtimes/onnx"), native("runtimes/litert"), native("schedule")],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
