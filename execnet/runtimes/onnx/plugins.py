"""Providers that come as libraries of their own: from -b, or from a package such as onnxruntime-ep-webgpu."""

import importlib.util
from pathlib import Path
from typing import Any

from ...support.errors import ModelError, UsageError
from .failures import parse_failure

QNN = "QNNExecutionProvider"
_MODULE_PREFIX = "onnxruntime_ep_"
PACKAGES = {"webgpu": "onnxruntime-ep-webgpu", "openvino": "onnxruntime-ep-openvino", "qnn": "onnxruntime-qnn"}
"""Those that we advise. Any other is found if it is named onnxruntime-ep-NAME."""
_libraries: dict[str, Path] = {}
"""Those that are registered, by the name that they were registered under."""
_library_of_provider: dict[str, Path] = {}


def short(name: str) -> str:
    return name.lower().removesuffix("executionprovider")


def package_of(provider: str) -> str:
    return PACKAGES.get(short(provider), f"onnxruntime-ep-{short(provider)}")


def _module_of(provider: str) -> str:
    return package_of(provider).replace("-", "_")


def registration_name(library: Path) -> str:
    """QNN's provider takes whatever name its library is registered under."""
    return QNN if library.stem.endswith("providers_qnn") else library.stem


def has_package(provider: str) -> bool:
    name = short(provider)
    return name != "cpu" and name.isidentifier() and importlib.util.find_spec(_module_of(name)) is not None


def packaged() -> list[str]:
    """The short names of the providers whose packages are installed."""
    import pkgutil

    names = (module.name for module in pkgutil.iter_modules())
    found = {name.removeprefix(_MODULE_PREFIX) for name in names if name.startswith(_MODULE_PREFIX)}
    return sorted(found.union(filter(has_package, PACKAGES)))


def register_package(ort: Any, provider: str) -> list[str]:
    """Returns the full names of its providers that have a device here."""
    try:
        library = Path(importlib.import_module(_module_of(provider)).get_library_path())
        _register(ort, library)
    except Exception as error:
        raise ModelError(
            f"The package {package_of(provider)} could not be loaded: {parse_failure(error).message} "
            f"Check that its version suits onnxruntime {ort.__version__}."
        ) from None
    return sorted(name for name, its in _library_of_provider.items() if its == library.resolve())


def register_path(ort: Any, path: Path) -> None:
    if not path.exists():
        raise UsageError(f"-b: {path} does not exist. Give a provider's library, or a folder of them.")
    libraries = [path]
    if path.is_dir():  # a plug-in's folder also holds the libraries that it needs
        libraries = [each for each in sorted(path.iterdir()) if _is_plugin(each)]
    if not libraries:
        raise ModelError(f"-b: no provider could be loaded from {path}: it holds no plug-in.")
    for library in libraries:
        try:
            _register(ort, library)
        except Exception as error:
            raise ModelError(f"-b: no provider could be loaded from {path}: {parse_failure(error).message}") from None


def _is_plugin(path: Path) -> bool:
    import mmap

    if path.suffix not in (".so", ".dll", ".dylib") or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"CreateEpFactories") >= 0


def _register(ort: Any, library: Path) -> None:
    if library.resolve() in _libraries.values():
        return
    before = {each.ep_name for each in ort.get_ep_devices()}
    ort.register_execution_provider_library(registration_name(library), str(library.resolve()))
    _libraries[registration_name(library)] = library.resolve()
    for name in {each.ep_name for each in ort.get_ep_devices()} - before:
        _library_of_provider[name] = library.resolve()


def library_of(provider: str) -> Path | None:
    return _library_of_provider.get(provider)


def unregister_all(ort: Any) -> None:
    _library_of_provider.clear()
    while _libraries:
        ort.unregister_execution_provider_library(_libraries.popitem()[0])
