"""The options that a model's folder brings, such as those in onnxruntime-genai's genai_config.json."""

from pathlib import Path
from typing import Any

from ..graph import parts
from ..graph.config import GENAI
from ..settings import LOG_SEVERITIES, NEW_TOKENS, Settings, declaration
from ..support.errors import UsageError

_SAME_MEANING = {
    "intra_op_num_threads": "threads",
    "enable_mem_pattern": "memory-pattern",
    "log_id": "log-id",
}
_LEVELS = {"ORT_DISABLE_ALL": "none", "ORT_ENABLE_BASIC": "basic", "ORT_ENABLE_EXTENDED": "extended"}


def with_its_options(settings: Settings, path: Path) -> Settings:
    """A model's folder generates by default, and a decoder that generates uses its encoder. What the user gave wins."""
    is_folder = parts.is_model_folder(path)
    if not (is_folder or settings.inputs.generates):
        return settings
    encoder = parts.parts_beside(parts.decoder_in(path) if is_folder else path).get(parts.ENCODER)
    if encoder and encoder.is_file():
        settings = settings.updated({"with-encoder": True})
    if not (is_folder and (path / GENAI).is_file()):
        return settings
    options, given = _session_options(path), settings.given
    if "compute" in given:
        options.pop("provider-option", None)
    options = {key: value for key, value in options.items() if declaration(key).key not in given}
    return settings.updated(options if settings.inputs.generates else options | {"new-tokens": NEW_TOKENS})


def _session_options(folder: Path) -> dict[str, object]:
    decoder, *others = (parts.genai_part(folder, role) for role in ("decoder", parts.ENCODER, parts.EMBEDDING))
    try:
        options = _options(decoder.get("session_options") or {})
        Settings().updated(options)
        for own in (_options(part["session_options"]) for part in others if part.get("session_options")):
            if own | {"log-id": None} != options | {"log-id": None}:
                raise UsageError("its parts have different ones, and execnet gives all the same. Make them equal.")
    except (AttributeError, TypeError, LookupError, UsageError) as error:
        raise UsageError(f"{folder / GENAI} has session options that cannot be used: {error}") from None
    return options


def _options(session: dict[str, Any]) -> dict[str, object]:
    options: dict[str, object] = {}
    entries = []
    for key, value in session.items():
        if key in _SAME_MEANING:
            options[_SAME_MEANING[key]] = value
        elif key == "inter_op_num_threads":  # genai runs the nodes in sequence, so that pool never works
            continue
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
