"""A folder with a genai_config.json, as onnxruntime-genai's model builder writes it."""

from pathlib import Path
from typing import Any

from ..graph.config import read_json
from ..settings import LOG_SEVERITIES, NEW_TOKENS, Settings, declaration
from ..support.errors import UsageError

NAME = "genai_config.json"
_SAME_MEANING = {
    "intra_op_num_threads": "threads",
    "inter_op_num_threads": "inter-op-threads",
    "enable_mem_pattern": "memory-pattern",
    "log_id": "log-id",
}
_LEVELS = {"ORT_DISABLE_ALL": "none", "ORT_ENABLE_BASIC": "basic", "ORT_ENABLE_EXTENDED": "extended"}


def is_model_folder(path: Path) -> bool:
    return (path / NAME).is_file()


def _decoder(folder: Path) -> dict[str, Any]:
    model = read_json(folder / NAME).get("model")
    if isinstance(model, dict) and "encoder" in model:
        raise UsageError(f"{folder} holds an encoder-decoder model, and only decoder-only models are supported.")
    decoder = model.get("decoder") if isinstance(model, dict) else None
    if not isinstance(decoder, dict) or not isinstance(decoder.get("filename"), str) or not decoder["filename"]:
        raise UsageError(f"{folder / NAME} names no decoder in model.decoder.filename. Name the .onnx file itself.")
    return decoder


def decoder_file(folder: Path) -> Path:
    return folder / _decoder(folder)["filename"]


def with_its_options(settings: Settings, folder: Path) -> Settings:
    """It generates by default, with the session options of its configuration. What the user gave wins."""
    try:
        options = _options(_decoder(folder).get("session_options") or {})
        Settings().updated(options)
    except (AttributeError, TypeError, LookupError, UsageError) as error:
        raise UsageError(f"{folder / NAME} has session options that cannot be used: {error}") from None
    given = settings.given
    if "compute" in given:
        options.pop("provider-option", None)
    options = {key: value for key, value in options.items() if declaration(key).key not in given}
    return settings.updated(options if settings.inputs.generates else options | {"new-tokens": NEW_TOKENS})


def _options(session: dict[str, Any]) -> dict[str, object]:
    options: dict[str, object] = {}
    entries = []
    for key, value in session.items():
        if key in _SAME_MEANING:
            options[_SAME_MEANING[key]] = value
        elif key == "enable_cpu_mem_arena":
            options["allocator"] = "arena" if value else "system"
        elif key == "graph_optimization_level":
            options["optimization-level"] = _LEVELS.get(value, "all")
        elif key == "log_severity_level":
            options["log-severity"] = LOG_SEVERITIES[value]
        elif key == "custom_ops_library":  # a file that came with a model does not get to load code
            raise UsageError(
                f"it asks for the library {value}. Name the .onnx file, with --custom-ops and --new-tokens."
            )
        elif key == "provider_options":
            providers = {name: own for entry in value for name, own in entry.items()}
            options["compute"] = list(providers)
            options["provider-option"] = [f"{name}:{k}={v}" for name, own in providers.items() for k, v in own.items()]
        else:
            entries += [f"{name}={each}" for name, each in (value if key == "config_entries" else {key: value}).items()]
    return options | {"session-config": entries}
