"""Python imports this as it starts. It waits for a runtime to be imported, and hands over to any other of its name."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every Python that the application starts
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_FOLDER = os.environ.get("EXECNET_RECORDING", "")
_PACKAGE = "_execnet_agent"
_RUNTIMES = {
    "onnxruntime": "onnx",
    "ai_edge_litert.interpreter": "litert",
    "tflite_runtime.interpreter": "litert",
    "tensorflow.lite.python.interpreter": "litert",
}


def _mark(name: str, text: str = "") -> None:
    """These files tell `record` how far the application got."""
    try:
        with open(os.path.join(_FOLDER, name), "w", encoding="utf-8") as file:
            file.write(text)
    except (OSError, ValueError):
        return


def _attach(module: Any) -> None:
    try:
        from importlib import import_module, util

        if _PACKAGE not in sys.modules:
            spec: Any = util.spec_from_file_location(_PACKAGE, os.path.join(_HERE, "__init__.py"))
            sys.modules[_PACKAGE] = util.module_from_spec(spec)
        import_module(f"{_PACKAGE}.journal").start(_FOLDER)
        import_module(f"{_PACKAGE}.{_RUNTIMES[module.__name__]}").attach(module)
        _mark("imported")
    except Exception as error:
        _mark("attaching.problem", f"{module.__name__} could not be recorded: {error!r}")


class _Finder:
    """Leaves the finding to the others, and attaches the recorder once a runtime's module has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _RUNTIMES:
            return None
        later = [each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")]
        spec: Any = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        try:
            execute = spec.loader.exec_module

            def execute_and_attach(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve other modules too
                    _attach(module)

            spec.loader.exec_module = execute_and_attach
        except (AttributeError, TypeError):
            pass
        return spec


if __name__ == "sitecustomize":
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _HERE]
    if _FOLDER:
        _mark("started")
        sys.meta_path.insert(0, _Finder())
        for _name in _RUNTIMES.keys() & sys.modules.keys():  # a .pth file has imported it
            _attach(sys.modules[_name])
    # If there is no other, this raises the very error that Python expects and ignores.
    del sys.modules[__name__]
    __import__("sitecustomize")
