"""What each input is for, from how the graph uses it and, failing that, from its name."""

import re
from dataclasses import dataclass, field

from ..tensors import dtypes
from ..tensors.spec import Spec
from .flow import CARRYING, ELEMENTWISE, RESHAPING, Flow, Use
from .structure import Node

CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}  # and the slot of their weights
_RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_GATHERS = ("Gather", "GatherElements", "GatherND", "GatherBlockQuantized", "ArrayFeatureExtractor")
_SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
_LOSSES = ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")
# (operator, slot of the indexes): the slot of the table that they reach.
_TABLES = {
    **{(op, 1): 0 for op in (*_GATHERS, *_SCATTERS, *_LOSSES)},
    ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 4,
    ("EmbedLayerNormalization", 8): 3,
}
_MASK_SLOTS = {("Where", 0), ("Compress", 1), ("EmbedLayerNormalization", 7), ("Attention", 3), ("And", 0), ("And", 1)}
_POSITIVE_SLOTS = {
    *((op, 1) for op in ("Div", "Mod", "QuantizeLinear", "DequantizeLinear")),
    *((op, 0) for op in ("Reciprocal", "Log", "Sqrt", "Pow")),
}
_GENERATING = ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")
# (operator, slot): what a value that reaches it is for.
_BY_SLOT = {
    ("If", 0): "branch",
    ("Range", 0): "start",
    ("Loop", 0): "trip count",
    ("TopK", 1): "top count",
    ("NonMaxSuppression", 2): "box count",
    ("NonMaxSuppression", 3): "overlap",
    ("NonMaxSuppression", 4): "least score",
    ("GroupQueryAttention", 5): "last position",
    ("GroupQueryAttention", 6): "total length",
    ("Resize", 2): "zoom",
    ("Upsample", 1): "zoom",
    ("Tile", 1): "repeats",
    **dict.fromkeys([("ConstantOfShape", 0), ("Expand", 1), ("Resize", 3), ("OneHot", 1)], "output size"),
    **dict.fromkeys([("Reshape", 1), ("Range", 2), ("Slice", 4)], "scale"),
    ("Slice", 2): "length",
    **{(op, 1): "token limit" for op in _GENERATING},
    **{(op, slot): "scale" for op in _GENERATING for slot in (2, 3, 4, 5, 6)},
    **{(op, slot): "state" for op in _RECURRENT for slot in (5, 6)},
}
# Where an input has several uses, the first of these counts.
_KINDS_IN_ORDER = (
    "constant", "digits", "last position", "total length", "index", "branch", "trip count", "length", "start", "mask",
    "state", "token limit", "top count", "box count", "overlap", "least score", "output size", "zoom", "repeats",
    "scale", "positive",
)  # fmt: skip
_REFINED = {
    ("index", "positions"),
    ("index", "mask"),
    ("positive", "mask"),
    ("scale", "timestep"),
    ("index", "timestep"),
}
_ATTENTIONS = ("GroupQueryAttention", "MultiHeadAttention", "Attention")
_BY_NAME = (
    ("mask", {"mask", "masks"}),
    ("length", {"len", "lens", "length", "lengths", "seqlens"}),
    ("timestep", {"timestep", "timesteps"}),
    ("positions", {"position", "positions"}),
    ("segments", {"type", "segment"}),
    ("cache", {"past"}),
    ("state", {"state", "h0", "c0", "cache"}),
    ("scale", {"scale", "scales", "speed", "temperature"}),
    ("sample rate", {"sr", "rate"}),
    ("index", {"ids", "tokens", "token"}),
    ("image", {"image", "images", "pixel", "img"}),
    ("audio", {"audio", "waveform", "waveforms", "wav", "pcm", "speech"}),
)


@dataclass
class Role:
    kind: str = ""
    tables: list[tuple[str, int, int | None]] = field(default_factory=list)
    """For an index: each table's name, axis and size along it, if that is fixed."""
    offset: int = 0
    """What the graph adds to an index before it is used."""
    constants: list[str] = field(default_factory=list)
    """Values that the graph tests it for."""
    cache_axis: int | None = None
    dims: dict[int, int] = field(default_factory=dict)
    """Sizes that the weights demand, by axis."""
    axes: dict[int, str] = field(default_factory=dict)
    """What an operator takes each axis for."""
    channels_last: bool = False
    resized: str = ""
    """For a size or a zoom: the tensor that it applies to."""


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+\d*|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def role_of(spec: Spec, flow: Flow | None) -> Role:
    role = Role()
    if flow is not None:
        _from_values(spec, flow, role)
        _from_layers(spec, flow, role)
        _from_axes(spec, flow, role)
        if not role.kind and _comes_back(spec, flow):
            role.kind = "state"
    named = kind_by_name(spec)
    # A name may refine what the graph shows: positions are indexes, and a mask may be used as one.
    is_of_tokens = named == "segments" and ("token_type" in spec.name.lower() or "segment_ids" in spec.name.lower())
    if not role.kind or (role.kind, named) in _REFINED or (role.kind == "index" and is_of_tokens):
        role.kind = named
    return role


def _comes_back(spec: Spec, flow: Flow) -> bool:
    """A later input of a recurrent model whose very shape is also an output's. Exporters may unroll the cell."""
    graph, shape = flow.graph, spec.shape or ()
    recurrent = graph.operators.keys() & set(_RECURRENT) or {"Sigmoid", "Tanh"} <= graph.operators.keys()
    wide = len(shape) in (2, 3) and isinstance(shape[-1], int) and shape[-1] > 1 and dtypes.is_float(spec.dtype)
    return bool(recurrent) and wide and spec.name != graph.inputs[0].name and shape in flow.output_shapes


def kind_by_name(spec: Spec) -> str:
    words = words_of(spec.name)
    integer, rank = dtypes.is_integer(spec.dtype), len(spec.shape or ())
    fits = {
        "length": integer and rank <= 1,
        "sample rate": integer and rank <= 1,
        "timestep": rank <= 1,
        "positions": integer,
        "segments": integer,
        "index": integer,
        "cache": rank >= 3,
        "state": rank >= 2 and "hidden" not in words,
        "scale": rank <= 1,
        "image": rank >= 3,
    }
    if spec.dtype == "string":
        return ""
    return next((kind for kind, names in _BY_NAME if words & names and fits.get(kind, True)), "")


def _from_values(spec: Spec, flow: Flow, role: Role) -> None:
    single = spec.shape is not None and all(dim == 1 for dim in spec.shape)
    small = spec.shape is not None and len(spec.shape) <= 1
    discrete = not dtypes.is_float(spec.dtype)
    kinds = set()
    through = CARRYING | {"Concat", "Where"} | ({"Add", "Sub"} if discrete else set())
    for use in flow.uses(spec.name, through):
        node, slot = use.node, use.slot
        place = (node.op, slot)
        other = flow.values(node, 1 - slot) if slot < 2 else None
        if place in _TABLES:
            kinds.add("index")
            role.tables += _tables(use, flow)
            role.offset = max(role.offset, _offset(use, flow))
        elif place == ("OneHot", 0) and (depth := flow.values(node, 1)) is not None:
            kinds.add("index")
            role.tables.append(("", 0, int(depth.flat[0])))
        elif node.op == "Equal" and single and other is not None and other.size == 1:
            kinds.add("constant")
            role.constants.append(str(other.flat[0]))
        elif node.op in ("LabelEncoder", "OneHotEncoder", "CategoryMapper"):
            keys = (node.attributes.get(f"{a}_{b}") for a in ("keys", "cats") for b in ("strings", "int64s"))
            role.constants += [str(key) for key in next(filter(None, keys), [])[:1]]
            if role.constants:
                kinds.add("constant")
        elif spec.dtype == "string" and node.op == "Cast" and node.attributes.get("to") != dtypes.NUMBER["string"]:
            kinds.add("digits")
        elif place in _BY_SLOT:
            if small or single or _BY_SLOT[place] in ("state", "branch", "start"):
                kinds.add(_BY_SLOT[place])
            else:
                kinds.add("mask" if node.op == "GroupQueryAttention" else "scale")
            role.resized = flow.source(node, 0) if node.op in ("Resize", "Upsample") else role.resized
        elif small and _is_length(use, flow):
            kinds.add("length")
        elif single and node.op in _ORDERINGS and node.attributes.get("ends_loop"):
            kinds.add("trip count" if slot == node.op.startswith("Less") else "start")  # the larger side is the end
        elif single and discrete and node.is_nested and node.op in _ORDERINGS and other is None:
            kinds.add("trip count")  # a loop that counts up to it
        elif place in _MASK_SLOTS or (place == ("Sub", 1) and other is not None and (other == 1).all() and discrete):
            kinds.add("mask")
        elif node.op == "Mul" and small and spec.is_static and _is_tiny(spec):
            kinds.add("scale")
        elif place in _POSITIVE_SLOTS:
            kinds.add("positive")
    role.kind = next((kind for kind in _KINDS_IN_ORDER if kind in kinds), "")


def _is_tiny(spec: Spec) -> bool:
    return all(isinstance(dim, int) and dim <= 4 for dim in spec.shape or ())


def _is_length(use: Use, flow: Flow) -> bool:
    node, slot = use.node, use.slot
    if node.op in _ORDERINGS:
        other = flow.producers.get(flow.origin(node.inputs[1 - slot]))
        return other is not None and other.op == "Range"
    return (node.op, slot) in {("Range", 1), ("ReverseSequence", 1), *((op, 4) for op in _RECURRENT)}


def _tables(use: Use, flow: Flow) -> list[tuple[str, int, int | None]]:
    node = use.node
    slot = _TABLES[node.op, use.slot]
    shape = flow.shape(node, slot)
    if not shape:
        return [("", 0, None)]
    if node.op.endswith("ND"):
        axes = list(range(len(shape)))
    elif node.op in _LOSSES:
        axes = [1]
    else:
        default = -1 if node.op == "ArrayFeatureExtractor" else 0
        axes = [node.attributes.get("axis", node.attributes.get("gather_axis", default))]
    sizes = [(axis % len(shape), shape[axis % len(shape)]) for axis in axes]
    return [(flow.source(node, slot), axis, size if isinstance(size, int) else None) for axis, size in sizes]


def _offset(use: Use, flow: Flow) -> int:
    added = (flow.values(node, slot) for node in use.path if node.op == "Add" for slot in (0, 1))
    return sum(int(values.max()) for values in added if values is not None and values.size)


def _from_layers(spec: Spec, flow: Flow, role: Role) -> None:
    """What the first real layer says about the input's kind and its sizes."""
    if spec.shape is None or role.kind in ("index", "mask", "state", "constant"):
        return
    rank = len(spec.shape)
    for node, slot, _ in flow.uses(spec.name, ("Identity", "Cast")):
        if node.op == "Concat" and rank >= 3 and slot == 0 and node.outputs[0] in flow.output_sources:
            axis = node.attributes.get("axis", 0) % rank
            if not isinstance(spec.shape[axis], int):
                role.kind, role.cache_axis = "cache", axis
                return
        if node.op == "GroupQueryAttention" and slot in (3, 4):
            role.kind, role.cache_axis = "cache", 2
            sizes = {1: node.attributes.get("kv_num_heads"), 3: _head_size(node, flow)}
            role.dims |= {axis: size for axis, size in sizes.items() if size}
            return
    for node, slot, path in flow.uses(spec.name, ELEMENTWISE | RESHAPING | {"Transpose", "Pad", "Slice", "Concat"}):
        if slot != 0:
            continue
        moves = [each for each in path if each.op not in ELEMENTWISE and each.op != "Pad"]
        if node.op in CONVOLUTIONS and (weights := flow.shape(node, CONVOLUTIONS[node.op])) and len(weights) > 2:
            if node.attributes.get("channels_last"):  # such a format has only two-dimensional convolutions
                role.kind, role.channels_last = "audio" if rank <= 2 else "image" if rank > 3 else "", not moves
                return
            role.kind = "audio" if rank <= 2 and len(weights) == 3 else "image" if len(weights) > 3 else "frames"
            role.channels_last = [each.op for each in moves] == ["Transpose"]
            if isinstance(weights[1], int) and rank == len(weights) and (role.channels_last or not moves):
                role.dims[rank - 1 if role.channels_last else 1] = weights[1] * node.attributes.get("group", 1)
            return
        if node.op in ("STFT", "DFT") and rank <= 3:
            role.kind = "audio"
            return
        if rank and not moves and node.op in ("MatMul", "MatMulInteger", "Gemm", "LayerNormalization", *_RECURRENT):
            weights = flow.shape(node, 1) or ()
            last = node.attributes.get("transB") or node.op in _RECURRENT or len(weights) == 1
            if weights and isinstance(size := weights[-1 if last else -2], int):
                role.dims[rank - 1] = size
                return


def channel_axes(flow: Flow | None) -> dict[str, int]:
    """For each input that reaches a convolution: the axis that is taken for the channels."""
    found = {spec.name: _channel_axis(spec, flow) for spec in flow.graph.inputs} if flow else {}
    return {name: axis for name, axis in found.items() if axis is not None}


def _channel_axis(spec: Spec, flow: Flow) -> int | None:
    for node, slot, path in flow.uses(spec.name, ELEMENTWISE | {"Transpose", "Pad", "Unsqueeze", "Reshape"}):
        if slot or node.op not in CONVOLUTIONS:
            continue
        axes, is_last = list(range(len(spec.shape or ()))), bool(node.attributes.get("channels_last"))
        for step in path:
            if step.op == "Transpose":
                given = flow.values(step, 1)
                order = step.attributes.get("perm", ()) if given is None else given.tolist()
                axes = [axes[each % len(axes)] for each in order] if len(order) == len(axes) else []
            elif step.op in ("Unsqueeze", "Reshape"):  # this is how a .tflite model convolves along one axis
                before, after = flow.shape(step, 0) or (), flow.graph.shapes.get(step.outputs[0], ())
                axes = axes if is_last and before[-1:] == after[-1:] else []
        if len(axes) > 2:
            return axes[-1 if is_last else 1]
    return None


def _head_size(node: Node, flow: Flow) -> int | None:
    """Of a GroupQueryAttention: the width of its query, over its heads."""
    heads = node.attributes.get("num_heads", 0)
    if len(node.inputs) < 2 or not node.inputs[1]:  # the query holds the keys and the values too
        heads += 2 * node.attributes.get("kv_num_heads", 0)
    query = flow.origin(node.inputs[0], ELEMENTWISE | {"RotaryEmbedding"})
    maker, shape = flow.producers.get(query), flow.shape(node, 0)
    width = shape[-1] if shape else None
    if maker is not None and not isinstance(width, int):
        weights = flow.shape(maker, 1) if maker.op == "MatMul" else None
        width = weights[-1] if weights else maker.attributes.get("N")
    return width // heads if isinstance(width, int) and heads else None


def _from_axes(spec: Spec, flow: Flow, role: Role) -> None:
    """Recurrent and attention operators say which axis is the batch, and which is time."""
    rank = len(spec.shape or ())
    for node, slot, path in flow.uses(spec.name, ELEMENTWISE | {"Transpose"}):
        meanings: tuple[str | int | None, ...] = ()
        if node.op in _RECURRENT:
            meanings = _recurrent_axes(node, slot, flow)
        elif node.op in _ATTENTIONS and slot == 0 and rank == 3:
            meanings = ("batch", "sequence", None)
        if not meanings or len(meanings) != rank:
            continue
        axes = list(range(rank))
        for step in (each for each in path if each.op == "Transpose"):
            order = step.attributes.get("perm") or range(rank)[::-1]
            axes = [axes[each % rank] for each in order] if len(order) == rank else axes
        for axis, meaning in zip(axes, meanings, strict=True):
            if isinstance(meaning, str):
                role.axes.setdefault(axis, meaning)
            elif meaning:
                role.dims.setdefault(axis, meaning)


def _recurrent_axes(node: Node, slot: int, flow: Flow) -> tuple[str | int | None, ...]:
    """For each axis of that input: its kind, or its size if the weights or another input fix it."""
    is_batch_first = bool(node.attributes.get("layout"))
    weights, data = flow.shape(node, 1) or (None,), flow.shape(node, 0) or ()
    batch = data[0 if is_batch_first else 1] if len(data) == 3 else None
    batch = batch if isinstance(batch, int) else "batch"
    if slot == 4:
        return (batch,)
    if slot not in (0, 5, 6):
        return ()
    first = "sequence" if slot == 0 else weights[0]
    last = node.attributes.get("hidden_size") if slot else None if node.op.startswith("Dynamic") else weights[-1]
    return (batch, first, last) if is_batch_first else (first, batch, last)
