"""What a model takes and gives."""

import re
from dataclasses import dataclass
from typing import Any

from . import dtypes

Dim = int | str | None
Shape = tuple[int, ...]
Value = Any
"""An array; a list for a sequence; a dictionary for a map; None for an empty optional."""
Values = dict[str, Value]
MAX_RANK = 32


@dataclass(frozen=True)
class Spec:
    name: str
    dtype: str
    shape: tuple[Dim, ...] | None = None
    """A free dimension is its name, or None if it has none. The whole is None if the rank is unknown."""
    containers: tuple[str, ...] = ()
    """From the outside in: 'optional', 'sequence' and 'map'."""
    key_dtype: str = ""
    denotations: tuple[str, ...] = ()
    alias: str = ""
    """The tensor's own name, where a signature gives it a shorter one."""
    index: int = -1
    """Its number, for a runtime that goes by numbers."""

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    @property
    def is_numeric_tensor(self) -> bool:
        return not self.containers and self.dtype != "string"

    @property
    def type_name(self) -> str:
        text = self.dtype
        for container in reversed(self.containers):
            text = f"map({self.key_dtype}, {text})" if container == "map" else f"{container}({text})"
        return text

    def admits(self, shape: Shape) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(not isinstance(dim, int) or dim == size for dim, size in pairs)


def real_name(dim: str) -> str | None:
    """None for the placeholders that exporters write, which do not tie dimensions together."""
    return None if dim.strip().lower() in ("", "?", "*", "-1", "none", "null", "unk", "unknown", "dynamic") else dim


def from_runtime(name: str, type_text: str, shape: list[Dim] | None) -> Spec:
    """From the runtime's description, such as 'seq(map(int64,tensor(float)))'."""
    words = re.findall(r"\w+", type_text)
    containers = tuple({"seq": "sequence"}.get(word, word) for word in words if word in ("seq", "map", "optional"))
    key = dtypes.BY_RUNTIME_NAME[words[words.index("map") + 1]] if "map" in words else ""
    dims = None if shape is None else tuple(real_name(dim) if isinstance(dim, str) else dim for dim in shape)
    return Spec(name, dtypes.BY_RUNTIME_NAME.get(words[-1], words[-1]), dims, containers, key)


def show_shape(shape: tuple[Dim, ...] | list[int] | None) -> str:
    return "[any rank]" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def shape_flag(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def parse_shape(text: str) -> Shape:
    """1x3x224x224, 1,3,224,224 or [1, 3, 224, 224]."""
    inner = text.strip().lower()
    if inner in ("scalar", "[]", "()"):
        return ()
    if inner[:1] + inner[-1:] in ("[]", "()"):
        inner = inner[1:-1].strip().removesuffix(",")
    words = re.split(r"\s*[x×,]\s*|\s+", inner)
    if len(words) > MAX_RANK or not all(re.fullmatch(r"[0-9]{1,18}", word) for word in words):
        raise ValueError("expected sizes such as 1x3x224x224")
    return tuple(map(int, words))
