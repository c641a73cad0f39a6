"""Watching LiteRT's `Interpreter`, which TensorFlow and tflite_runtime have too."""

from __future__ import annotations

import json
import weakref
from typing import Any

from . import journal

_KERNELS = {"BUILTIN_REF": ["reference"], "BUILTIN_WITHOUT_DEFAULT_DELEGATES": ["cpu"]}

_facts: Any = weakref.WeakKeyDictionary()
_known: Any = weakref.WeakKeyDictionary()
"""What was worked out for an interpreter since its tensors were allocated, or for the runner of a signature."""


def attach(runtime: Any) -> None:
    journal.after(runtime.Interpreter, "__init__", _loaded)
    journal.after(runtime.Interpreter, "allocate_tensors", lambda self: _known.pop(self, None))
    journal.timed(runtime.Interpreter, "invoke", _invoke)
    journal.timed(getattr(runtime, "SignatureRunner", None), "__call__", _call_signature)


def _loaded(
    interpreter: Any,
    model_path: Any = None,
    model_content: Any = None,
    experimental_delegates: Any = None,
    num_threads: int | None = None,
    experimental_op_resolver_type: Any = None,
    *_args: Any,
    **_kwargs: Any,
) -> None:
    options: dict[str, Any] = {"threads": num_threads or 1}
    if kernels := _KERNELS.get(getattr(experimental_op_resolver_type, "name", "")):
        options["compute"] = kernels
    _facts[interpreter] = {
        **journal.current.source(model_path or model_content),
        "runtime": "litert",
        "options": options,
        "not_replayed": ["a delegate (-b)"] if experimental_delegates else [],
    }


def _description(interpreter: Any, signature: str, outputs: Any) -> str:
    facts = {**_facts[interpreter], "outputs": {each["name"]: len(each["shape"]) for each in outputs}}
    if len(interpreter.get_signature_list()) > 1:
        facts["options"] = {**facts["options"], "signature": signature}
    return json.dumps(facts)


def _copies(values: dict[str, Any]) -> dict[str, Any]:
    copies = {name: journal.storable(value) for name, value in values.items()}
    return {name: copy for name, copy in copies.items() if copy is not None}


def _invoke(interpreter: Any) -> Any:
    if interpreter not in _known:
        details = interpreter.get_input_details()
        _known[interpreter] = (
            _description(interpreter, "0", interpreter.get_output_details()),
            tuple((each["name"], tuple(each["shape"].tolist())) for each in details),
            {each["name"]: each["index"] for each in details if each["shape"].all()},  # an empty one cannot be read
        )
    description, shapes, indices = _known[interpreter]
    return journal.current.begin(
        description, shapes, lambda: _copies({name: interpreter.get_tensor(at) for name, at in indices.items()})
    )


def _call_signature(runner: Any, /, **values: Any) -> Any:
    if runner not in _known:
        _known[runner] = _description(runner._interpreter, runner._signature_key, runner.get_output_details().values())
    shapes = tuple((name, tuple(value.shape)) for name, value in values.items())
    return journal.current.begin(_known[runner], shapes, lambda: _copies(values))
