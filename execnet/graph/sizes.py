"""Realistic sizes for free dimensions.

`_evidence` says what each axis is. Its order is the order of evidence: what the graph requires, and only then
names and positions. A configuration file then gives the size of some kinds of axis. All other sizes are assumed.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from ..tensors import dtypes
from ..tensors.spec import Dim, Spec
from .flow import CARRYING, Flow
from .roles import Role, words_of

DimKey = str | tuple[str, int]
"""A named dimension is one thing wherever it stands; an unnamed one is its input and axis."""

# The first size is the guess; the others are what the search tries.
SIZES = {
    "batch": (1, 2),
    "sequence": (128, 64, 77, 32, 16, 512, 1),
    "encoder": (128, 1500, 77, 197, 577),
    "caption": (77, 128),
    "cache": (0, 16, 1),
    "image": (224, 256, 640, 384, 512, 299, 32),
    "large image": (640, 512, 224, 1024, 416),
    "latent": (64, 32, 128),
    "line": (320, 224, 128),
    "channels": (3, 1),
    "audio": (16000, 512, 480000, 1536),
    "chunk": (512, 256, 1536, 16000),
    "frames": (300, 3000, 100, 80),
    "features": (16, 1, 2, 3, 4),
    "heads": (8, 1, 12, 16),
    "head size": (64, 128, 32, 80, 96),
    "total": (0,),  # the cache and the new tokens together
}
_CACHE_AFTER_THE_PROMPT = (32, 0, 1)
_BY_DENOTATION = {"DATA_BATCH": "batch", "DATA_CHANNEL": "channels", "DATA_TIME": "sequence"}
_BY_NAME = (
    ("batch", {"batch", "batchsize", "bs"}),
    ("total", {"total"}),
    ("cache", {"past", "cache", "kv"}),
    ("channels", {"channel", "channels"}),
    ("image", {"height", "width"}),
    ("audio", {"samples", "audio"}),
    ("frames", {"frames"}),
    ("sequence", {"seq", "sequence", "tokens", "length", "len", "time", "phonemes", "steps"}),
)


class FreeDim(Struct):
    kind: str
    sizes: tuple[int, ...]
    is_derived: bool = False
    """Whether the graph or a configuration file gives its size. Otherwise the size is merely assumed."""


class _Model(Struct, frozen=True):
    """What the rules need to know about the model as a whole."""

    kinds: set[str]
    is_dense: bool
    is_batched: bool
    has_encoder: bool
    is_table: bool


class _Axis(Struct, frozen=True):
    spec: Spec
    index: int
    role: Role
    model: _Model

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.spec.shape or ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_last(self) -> bool:
        return self.index == self.rank - 1

    @property
    def words(self) -> set[str]:
        dim = self.shape[self.index]
        return words_of(dim) if isinstance(dim, str) else set()

    @property
    def named(self) -> str:
        """The kind that its name suggests."""
        return next((kind for kind, names in _BY_NAME if self.words & names), "")

    @property
    def channels_axis(self) -> int:
        is_last = self.role.channels_last or (self.shape[-1] in (1, 3, 4) and self.shape[1] not in (1, 3, 4))
        return self.rank - 1 if is_last else 1

    @property
    def is_in_a_picture(self) -> bool:
        is_suited = self.role.kind == "image" or self.named in ("", "image", "channels")
        return self.rank >= 4 and self.index > 0 and self.role.kind not in ("cache", "state") and is_suited


def _evidence(axis: _Axis) -> Iterator[str]:
    """The kind that each rule gives the axis, or nothing where a rule does not apply. The strongest comes first."""
    # What the graph requires
    yield "fixed" if axis.index in axis.role.dims else ""
    yield _by_denotation(axis)
    yield axis.role.axes.get(axis.index, "")
    # What names, roles and positions suggest
    yield "batch" if axis.named == "batch" or (axis.role.kind == "length" and axis.rank == 1) else ""
    yield _of_an_encoder(axis)
    yield _of_a_cache(axis)
    yield _of_sound(axis)
    yield _side_of_a_picture(axis)
    yield _first_of_several(axis)
    yield _of_a_state(axis)
    yield "channels" if axis.is_in_a_picture else ""
    yield "" if _of_a_decoders_mask(axis) else axis.named
    yield _by_role(axis)
    yield _of_a_decoders_mask(axis)
    yield _list_of_samples(axis)
    yield _not_last_of_many(axis)
    yield "features"


def _by_denotation(axis: _Axis) -> str:
    denotations = axis.spec.denotations
    return _BY_DENOTATION.get(denotations[axis.index], "") if axis.index < len(denotations) else ""


def _of_an_encoder(axis: _Axis) -> str:
    """The length of what a decoder attends to is its own, and no cache or count of tokens."""
    is_its = "encoder" in axis.words or ("encoder" in words_of(axis.spec.name) and axis.index == max(1, axis.rank - 2))
    if not (axis.model.has_encoder and is_its and axis.index > 0):
        return ""
    return "caption" if "timestep" in axis.model.kinds else "encoder"


def _of_a_cache(axis: _Axis) -> str:
    if axis.index == axis.role.cache_axis:
        return "cache"
    if axis.role.kind == "cache" and axis.rank == 4 and not axis.words & {"sequence", "seq", "length", "len"}:
        return ("batch", "heads", "cache", "head size")[axis.index]
    return ""


def _of_sound(axis: _Axis) -> str:
    if axis.role.kind not in ("audio", "frames") or (axis.index == 0 and axis.rank > 1):
        return ""
    return axis.role.kind if axis.is_last or axis.role.channels_last else "channels"


def _side_of_a_picture(axis: _Axis) -> str:
    if not axis.is_in_a_picture or axis.named == "channels":
        return ""
    if axis.index == axis.channels_axis and axis.named != "image":
        return ""
    channels = axis.role.dims.get(axis.channels_axis, axis.shape[axis.channels_axis])
    if channels not in (1, 3) and ("timestep" in axis.model.kinds or words_of(axis.spec.name) & {"latent", "latents"}):
        return "latent"
    sides = [size for index, size in enumerate(axis.shape) if index not in (0, axis.channels_axis)]
    return "line" if any(isinstance(size, int) and size < 100 for size in sides) else "image"


def _first_of_several(axis: _Axis) -> str:
    is_first = axis.index == 0 and axis.rank > 1
    return "batch" if is_first and axis.named not in ("sequence", "frames", "image") else ""


def _of_a_state(axis: _Axis) -> str:
    if axis.role.kind != "state":
        return ""
    return "cache" if axis.named == "cache" else "batch"


def _of_a_decoders_mask(axis: _Axis) -> str:
    return "total" if axis.role.kind == "mask" and "cache" in axis.model.kinds and axis.is_last else ""


def _by_role(axis: _Axis) -> str:
    if axis.role.kind == "image":
        return "channels" if axis.rank == 3 and axis.index == 0 else "image"
    return "sequence" if axis.role.kind == "index" and not _list_of_samples(axis) else ""


def _list_of_samples(axis: _Axis) -> str:
    is_per_sample = axis.model.is_batched or axis.model.is_table or axis.role.kind == "timestep"
    return "batch" if axis.spec.dtype == "string" or (axis.rank == 1 and is_per_sample) else ""


def _not_last_of_many(axis: _Axis) -> str:
    return "" if axis.is_last and axis.rank > 2 and dtypes.is_float(axis.spec.dtype) else "sequence"


def key_of(spec: Spec, axis: int) -> DimKey:
    dim = (spec.shape or ())[axis]
    return dim if isinstance(dim, str) else (spec.name, axis)


def free_axes(spec: Spec) -> dict[int, DimKey]:
    return {axis: key_of(spec, axis) for axis, dim in enumerate(spec.shape or ()) if not isinstance(dim, int)}


def free_dims(
    specs: Sequence[Spec], roles: Mapping[str, Role], flow: Flow | None, config: Mapping[str, int] | None = None
) -> dict[DimKey, FreeDim]:
    """Where a name stands in several places, the earliest rule wins."""
    model = _Model(
        kinds={role.kind for role in roles.values()},
        is_dense=flow is not None and _is_dense(flow),
        is_batched=any(len(spec.shape or ()) > 1 and not isinstance((spec.shape or ())[0], int) for spec in specs),
        has_encoder=len({"encoder" in words_of(spec.name) for spec in specs}) == 2,
        is_table=flow is not None and any(name.startswith("ai.onnx.ml") for name in flow.graph.operators),
    )
    best: dict[DimKey, tuple[int, FreeDim]] = {}
    for spec in specs:
        for index, key in free_axes(spec).items():
            axis = _Axis(spec, index, roles[spec.name], model)
            place, kind = next((place, kind) for place, kind in enumerate(_evidence(axis)) if kind)
            if key not in best or place < best[key][0]:
                best[key] = place, _sized(kind, axis, config or {})
    dims = {key: found for key, (_, found) in best.items()}
    if not any(dim.kind == "sequence" for dim in dims.values()):
        for free in dims.values():  # a model that takes one token at a time is past its prompt
            if free.kind == "cache":
                free.sizes = _CACHE_AFTER_THE_PROMPT
    return dims


def _sized(kind: str, axis: _Axis, config: Mapping[str, int]) -> FreeDim:
    if kind == "fixed":
        return FreeDim(kind, (axis.role.dims[axis.index],), is_derived=True)
    fact = kind
    if kind == "image":
        is_width = "width" in axis.words or axis.index == axis.rank - 1 - (axis.channels_axis > 1)
        fact = "width" if is_width else "height"
        kind = "large image" if axis.model.is_dense else kind
    elif kind == "audio" and "state" in axis.model.kinds:
        kind = fact = "chunk"
    elif kind == "sequence" and config.get("context", SIZES[kind][0]) < SIZES[kind][0]:
        fact = "context"
    if fact in config:
        return FreeDim(kind, (config[fact], *SIZES[kind]), is_derived=True)
    return FreeDim(kind, SIZES[kind])


def _is_dense(flow: Flow) -> bool:
    """Whether the model detects or segments. A transformer resizes only its own table of positions."""
    resized = (node.inputs[0] for node in flow.graph.nodes if node.op in ("Resize", "Upsample") and node.inputs)
    scales_features = any(flow.origin(name, CARRYING) not in flow.graph.constants for name in resized)
    return scales_features or "NonMaxSuppression" in flow.graph.operators


def table_lengths(flow: Flow | None) -> list[int]:
    """Lengths that the weights hint at: a table of positions that is added whole fixes the length of what it meets."""
    if flow is None:
        return []
    shapes = (flow.shape(node, slot) for node in flow.graph.nodes if node.op == "Add" for slot in (0, 1))
    rows = {shape[-2] for shape in shapes if shape and len(shape) > 1 and isinstance(shape[-2], int) and shape[-2] > 8}
    return [count * stride for count in sorted(rows)[:2] for stride in (1, 2, 4)]
