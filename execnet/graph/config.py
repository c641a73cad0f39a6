"""What the configuration files beside an exported model say about its inputs."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..results.notices import Notices
from ..support.errors import UsageError
from ..tensors.formats import load_json
from .model_file import ModelFile

PREPROCESSOR, GENAI = "preprocessor_config.json", "genai_config.json"
NAMES = (GENAI, PREPROCESSOR, "config.json", "generation_config.json")
_MAX_BYTES = 16 * 2**20
_MAX_SIZE = 2**24
_OF_TOKENS = re.compile("_ids?$|suppress_tokens$|^(language|task|type|model_type)$")
# For each fact, where the files keep it. The first that is there counts.
_PLACES = {
    "height": ("crop_size.height", "crop_size", "size.height", "size.shortest_edge", "size", "image_size",
               "vision_config.image_size", "encoder.image_size", "pretrained_cfg.input_size.1"),
    "width": ("crop_size.width", "crop_size", "size.width", "size.shortest_edge", "size", "image_size",
              "vision_config.image_size", "encoder.image_size", "pretrained_cfg.input_size.2"),
    "latent": ("sample_size",),
    "frames": ("nb_max_frames",),
    "audio": ("n_samples",),
    "sample rate": ("sampling_rate", "audio.sample_rate"),
    "encoder": ("max_source_positions",),
    "head size": ("model.decoder.head_size", "head_dim", "d_kv"),
    "heads": ("model.decoder.num_key_value_heads", "num_key_value_heads", "num_attention_heads", "n_head", "num_heads"),
    "attention heads": ("num_attention_heads", "n_head", "decoder_attention_heads"),
    "hidden size": ("hidden_size", "n_embd", "d_model"),
    "context": ("model.context_length", "max_position_embeddings", "n_positions", "max_target_positions",
                "text_config.max_position_embeddings"),
    "vocabulary": ("model.vocab_size", "vocab_size"),
    "cache slack": ("model.decoder.sliding_window.cache_slack",),
    "patch": ("encoder.patch_size",),
}  # fmt: skip


@dataclass
class Config:
    facts: dict[str, int] = field(default_factory=dict)
    notices: Notices = field(default_factory=Notices, compare=False)
    may_share_cache: bool = True
    state_names: dict[str, str] = field(default_factory=dict)
    """From the pattern of an input's name to that of its next value, as genai_config.json has them."""
    generation: dict[str, Any] = field(default_factory=dict)
    """For an encoder-decoder model: what the files say about its tokens."""
    preparing: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What says how to prepare data, by the name of its file."""
    unreadable: str = ""
    """Why preprocessor_config.json could not be read."""
    open_twin: Callable[[], ModelFile] | None = field(default=None, compare=False)
    """Opens the model that will be given the same inputs."""
    folder: Path | None = field(default=None, compare=False)

    @property
    def sizes(self) -> list[int | None]:
        """The facts that decide how much work one inference is."""
        return [self.facts.get(name) for name in ("height", "width", "latent", "frames", "audio", "encoder")]


def folder_of(model: Path) -> Path:
    """Repositories on the hub keep their models in onnx/, and the configuration above it."""
    folder = model.absolute().parent
    if folder.name == "onnx" and not any((folder / name).is_file() for name in NAMES):
        return folder.parent
    return folder


def files_beside(model: Path) -> list[Path]:
    """Every place where a file may lie that says how the model is fed."""
    folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
    return [folder / name for folder in folders for name in (*NAMES, "tokenizer.json")]


def read_json(path: Path) -> dict[str, Any]:
    document = load_json(path, _MAX_BYTES, advice="")
    return document if isinstance(document, dict) else {}


def read_config(model: Path, metadata: Mapping[str, str]) -> Config:
    """`metadata` is the model's own, in which Ultralytics notes the size that it was exported for."""
    config, documents = Config(folder=folder_of(model)), []
    if exported := re.fullmatch(r"\[([0-9]{1,5}), ([0-9]{1,5})\]", metadata.get("imgsz", "")):
        documents.append({"size": {"height": int(exported[1]), "width": int(exported[2])}})
    for path in (folder_of(model) / name for name in NAMES):
        try:
            if path.is_file():
                documents.append(read_json(path))
                if path.name == PREPROCESSOR:
                    config.preparing[path.name] = documents[-1]
                elif timm := documents[-1].get("pretrained_cfg"):
                    config.preparing[path.name] = timm
        except UsageError as error:
            config.unreadable = str(error) if path.name == PREPROCESSOR else config.unreadable
            config.notices.add("config-unreadable", f"{error} It was not used to choose the sizes of the inputs.")
    for fact, places in _PLACES.items():
        found = (_size_at(document, place) for document in documents for place in places)
        if size := next(filter(None, found), None):
            config.facts[fact] = size
    _add_what_follows(config.facts)
    searches = (each["search"] for each in documents if isinstance(each.get("search"), dict))
    config.may_share_cache = all(each.get("past_present_share_buffer", True) for each in searches)
    _add_generation(config, documents)
    return config


def _add_generation(config: Config, documents: list[dict[str, Any]]) -> None:
    """A later file overrides an earlier one, as generation_config.json does config.json."""
    stated: dict[str, Any] = {}
    for document in documents:
        stated |= document["model"] if isinstance(document.get("model"), dict) else document
    if stated.get("is_encoder_decoder") or stated.keys() & {"decoder_start_token_id", "encoder"}:
        config.generation = {key: value for key, value in stated.items() if _OF_TOKENS.search(key)}
    with suppress(LookupError, TypeError, AttributeError):
        inputs, outputs = (stated["decoder"][side] for side in ("inputs", "outputs"))
        pairs = ((name, outputs.get(key.replace("past", "present"))) for key, name in inputs.items() if "past" in key)
        config.state_names = {past: new for past, new in pairs if isinstance(past, str) and isinstance(new, str)}


def _size_at(value: Any, place: str) -> int | None:
    for key in place.split("."):
        if isinstance(value, list):
            value = {str(at): each for at, each in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is int and 0 < value <= _MAX_SIZE else None


def _add_what_follows(facts: dict[str, int]) -> None:
    if "hidden size" in facts and "attention heads" in facts:
        facts.setdefault("head size", facts["hidden size"] // facts["attention heads"])
    if "encoder" in facts:  # Whisper's encoder halves its frames
        facts.setdefault("frames", 2 * facts["encoder"])
    if "patch" in facts and "height" in facts and "width" in facts:  # one for each patch, and one for the class
        facts.setdefault("encoder", (facts["height"] // facts["patch"]) * (facts["width"] // facts["patch"]) + 1)
