"""The LiteRT package: importing it, keeping it quiet, and its errors in plain words."""

import ctypes
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...settings import Settings
from ...support.errors import ExecnetError, Failure, ModelError, OutOfMemory, UsageError, missing_extra

_CUSTOM = re.compile(r"unresolved custom op: (\S+?)\.")
_BUILTIN = re.compile(r"Didn't find op for builtin opcode '(\w+)' version '(\d+)'")
_NODE = re.compile(r"Node number (\d+) \((\w+)\) failed to \w+\.")
_PLACE = re.compile(r"\S+\.(cc|h):\d+ ")
_DAMAGED = re.compile("not a valid Flatbuffer|Could not open|Invalid model|Invalid tensor|invalidly specified", re.I)
_redirecting = threading.RLock()


class MissingOperator(ModelError):
    """No other inputs can cure it."""


def interpreter_module() -> Any:
    try:
        from ai_edge_litert import interpreter
    except ImportError:
        raise missing_extra("A .tflite model", "tflite", "ai-edge-litert") from None
    return interpreter


def schema() -> Any:
    interpreter_module()
    from ai_edge_litert import schema_py_generated

    return schema_py_generated


def version() -> str:
    interpreter_module()
    import ai_edge_litert

    return str(ai_edge_litert.__version__)


def require_delegate(path: Path) -> None:
    """LiteRT's own loader prints a traceback for a library that is none."""
    if not hasattr(ctypes.CDLL(str(path.resolve())), "tflite_plugin_create_delegate"):
        raise ValueError("it has no function tflite_plugin_create_delegate, so it is no LiteRT delegate")


@contextmanager
def loading(doing: str, settings: Settings) -> Iterator[None]:
    """LiteRT announces itself on stderr, and its C API gives the cause of a failure only there."""
    sys.stderr.flush()
    with _redirecting, tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        failure = None
        try:
            yield
        except (RuntimeError, ValueError, OSError) as error:
            failure = error
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        text = log.read(2**20).decode(errors="replace")
    if settings.session.log_severity:
        is_verbose = settings.session.log_severity in ("verbose", "info")
        sys.stderr.writelines(line for line in text.splitlines(True) if is_verbose or not line.startswith("INFO"))
    if failure is not None:
        logged = " ".join(re.findall(r"^ERROR: (?:\[.*?\] ?)?(.+)", text, re.MULTILINE))
        raise explained(failure, doing, logged) from None


def explained(error: BaseException, doing: str, logged: str = "") -> ExecnetError:
    raw = f"{error} {logged}".strip()
    text = " ".join(raw.split())
    node, operator = next(iter(_NODE.findall(text)), (None, None))
    message = _PLACE.sub("", _NODE.sub("", text)).strip().rstrip(".")[:400] + "."
    failure = Failure("FAIL", message, node, operator, raw=raw)
    if "Flex" in text or "Select TensorFlow op" in text:
        cure = "Convert it with built-in ones only."
        return MissingOperator(f"{doing}. It needs TensorFlow's own operators. {cure}", failure)
    if match := _CUSTOM.search(text):
        cure = "If a delegate provides it, give that with -b LIB."
        return MissingOperator(f"{doing}. It needs the custom operator {match[1]}, which LiteRT lacks. {cure}", failure)
    if match := _BUILTIN.search(text):
        return MissingOperator(f"{doing}. It needs version {match[2]} of {match[1]}. Upgrade ai-edge-litert.", failure)
    if _DAMAGED.search(text):
        return UsageError(f"{doing}. The file is cut off or damaged. Download or export it again.", failure)
    if re.search("bad_alloc|[Ff]ailed to allocate mem", text):
        return OutOfMemory(f"{doing}. Memory ran out. Use smaller inputs (-s) or fewer workers.", failure)
    if "Variable tensors not yet supported" in text:
        cause = "LiteRT's profiler refuses the variable tensors of a fused LSTM or RNN."
        return ModelError(f"{doing}. {cause} To time the model as a whole, use execnet bench.", failure)
    if "xnnpack" in text.lower():  # the node is then XNNPACK's own, which the file does not have
        cure = "To use LiteRT's built-in kernels instead, add -c cpu."
        return ModelError(f"{doing} with XNNPACK: {message} {cure}", failure)
    return ModelError(f"{doing}{f' at node {node} ({operator})' if node else ''}: {message}", failure)
