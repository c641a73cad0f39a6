"""A model that is made of several files. Its decoder stands for it, and the other parts are found from there."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, TypeVar

from ..support.errors import UsageError
from .config import GENAI, read_json

ENCODER, FIRST_DECODER, EMBEDDING = "encoder", "first decoder", "embedding"
_MERGED, _WITH_PAST = "decoder_model_merged", "decoder_with_past_model"
# Optimum's names. What follows them is the precision, as in _quantized.
_DECODER = re.compile(rf"({_MERGED}|{_WITH_PAST})(.*\.onnx)")
USUAL_NAMES = [f"{place}{name}.onnx" for place in ("", "onnx/") for name in (_MERGED, _WITH_PAST, "encoder_model")]
AnyPath = TypeVar("AnyPath", bound=PurePath)


def genai_part(folder: Path, role: str) -> dict[str, Any]:
    """What genai_config.json says about it. Empty unless that names its file."""
    model = read_json(folder / GENAI).get("model")
    part = model.get(role) if isinstance(model, dict) else None
    if not isinstance(part, dict) or not isinstance(name := part.get("filename"), str) or not name:
        return {}
    if role != "decoder" and (Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name):
        raise UsageError(f"{folder / GENAI} looks for its {role} outside its folder ({name}). Correct it.")
    return part


def parts_beside(decoder: Path) -> dict[str, Path]:
    """By role, where the other parts would lie. They need not exist."""
    folder = decoder.parent
    if (folder / GENAI).is_file():
        with suppress(UsageError):  # planning says what is wrong with it
            named = {role: genai_part(folder, role).get("filename") for role in ("decoder", ENCODER, EMBEDDING)}
            if named.pop("decoder") == decoder.name:
                return {role: folder / name for role, name in named.items() if name}
    return {role: folder / name for role, name in _optimum_parts(decoder.name).items()}


def _optimum_parts(decoder: str) -> dict[str, str]:
    if not (found := _DECODER.fullmatch(decoder)):
        return {}
    stems = {ENCODER: "encoder_model", EMBEDDING: "embed_tokens"}
    stems |= {FIRST_DECODER: "decoder_model"} if found[1] == _WITH_PAST else {}
    return {role: stem + found[2] for role, stem in stems.items()}


def _decoders_among(paths: Collection[AnyPath]) -> list[AnyPath]:
    """Those of Optimum's that have their encoder."""
    encoders = ((path, _optimum_parts(path.name).get(ENCODER)) for path in paths)
    return [path for path, encoder in encoders if encoder and path.with_name(encoder) in paths]


def folders_among(paths: Iterable[AnyPath]) -> list[AnyPath]:
    """The folders that these files make into one model each."""
    known = set(paths)
    folders = {path.parent for path in _decoders_among(known)}
    above = {folder.parent if folder.name == "onnx" else folder for folder in folders}
    return sorted(above | {path.parent for path in known if path.name == GENAI})


def decoder_among(names: Iterable[str], folder: object) -> str | None:
    """From the files in one of Optimum's folders: the plain precision, and the merged decoder if there is one."""
    paths = {path for path in map(PurePosixPath, names) if path.parts[:-1] in ((), ("onnx",))}
    decoders = sorted(_decoders_among(paths), key=lambda path: (len(path.parts), path.name))
    precisions = {_optimum_parts(path.name)[ENCODER]: path for path in reversed(decoders)}
    if len(precisions) > 1 and "encoder_model.onnx" not in precisions:
        listed = ", ".join(sorted(map(str, precisions.values())))
        raise UsageError(f"{folder} has several precisions and no plain one. Name one with --with-encoder: {listed}")
    return str(precisions.get("encoder_model.onnx", decoders[0])) if decoders else None


def names_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for each in ("*.onnx", "onnx/*.onnx") for path in folder.glob(each)]


def is_model_folder(path: Path) -> bool:
    return path.is_dir() and ((path / GENAI).is_file() or bool(_decoders_among({*map(Path, names_in(path))})))


def decoder_in(folder: Path) -> Path:
    """For a model's folder."""
    if not (folder / GENAI).is_file() and (name := decoder_among(names_in(folder), folder)):
        return folder / name
    if not (decoder := genai_part(folder, "decoder")):
        raise UsageError(f"{folder / GENAI} names no decoder in model.decoder.filename. Name the .onnx file itself.")
    return folder / str(decoder["filename"])
