"""What the CUDA and TensorRT providers need beyond being named."""

import ctypes
import hashlib
import io
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from ...graph.model_file import stamps_of
from ...settings import Settings
from ...support import files, system
from . import reader
from .environment import runtime

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
PROVIDERS = (CUDA, TENSORRT)


@cache
def preload_libraries() -> None:
    """The runtime does not look in NVIDIA's pip packages by itself.

    It prints its failures to stdout, where results go. They are dropped, since the provider fails with the same cause.
    """
    with redirect_stdout(io.StringIO()):
        runtime().preload_dlls()


def register_tensorrt_operators(options: Any, values: dict[str, str]) -> None:
    """The runtime does this by itself only for providers that are given to the session, not to its options."""
    runtime().capi._pybind_state.register_tensorrt_plugins_as_custom_ops(options, values)


def engine_cache(model: Path, settings: Settings) -> dict[str, str]:
    """The options that let the processes of one command share a built engine.

    TensorRT's own key leaves out the weights, so each model and its settings get a folder of their own.
    """
    weights = [] if reader.is_ort_format(model) else sorted(reader.read_graph(model).external_files)
    paths = [model.absolute(), *(model.absolute().parent / name for name in weights)]
    identity = (stamps_of(paths), settings.inputs, settings.session, settings.providers, runtime().__version__)
    folder = files.shared_scratch_root() / f"tensorrt-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    folder.mkdir(exist_ok=True)
    return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}


def gpu_name(number: int) -> str | None:
    """From the driver, which numbers the GPUs as the provider does."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if system.WINDOWS else "libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), number):
        return None
    return None if driver.cuDeviceGetName(name, len(name), device) else name.value.decode(errors="replace")
