"""What each input is for, from how the graph uses it and, failing that, from its name."""

import re
from dataclasses import dataclass, field

from ..tensors import dtypes
from ..tensors.spec import Spec
from .flow import CARRYING, ELEMENTWISE, RESHAPING, Flow, Use

CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}  # and the slot of their weights
_RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
# (operator, slot of the indexes): the slot of the table that they reach.
_TABLES = {
    **dict.fromkeys(
        [(op, 1) for op in ("Gather", "GatherElements", "GatherBlockQuantized", "ScatterElements", "Scatter")], 0
    ),
    **dict.fromkeys([(op, 1) for op in ("GatherND", "ScatterND", "ArrayFeatureExtractor")], 0),
    **dict.fromkeys([(op, 1) for op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")], 0),
    ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 4,
    ("EmbedLayerNormalization", 8): 3,
}
_MASK_SLOTS = {("Where", 0), ("Compress", 1), ("EmbedLayerNormalization", 7), ("Attention", 3), ("And", 0), ("And", 1)}
_POSITIVE_SLOTS = {
    *((op, 1) for op in ("Div", "Mod", "QuantizeLinear", "DequantizeLinear")),
    *((op, 0) for op in ("Reciprocal", "Log", "Sqrt", "Pow")),
}
_COUNT_SLOTS = {
    *((op, 1) for op in ("Reshape", "Expand", "Tile", "TopK", "OneHot")),
    *(("ConstantOfShape", 0), ("Resize", 2), ("Resize", 3), ("Range", 2), ("Slice", 2), ("Slice", 4), ("Loop", 0)),
}
_BY_NAME = (
    ("mask", {"mask", "masks"}),
    ("length", {"len", "lens", "length", "lengths", "seqlens"}),
    ("positions", {"position", "positions"}),
    ("segments", {"type", "segment"}),
    ("cache", {"past"}),
    ("state", {"state", "h0", "c0", "cache"}),
    ("scale", {"scale", "scales", "speed", "temperature"}),
    ("sample rate", {"sr", "rate"}),
    ("index", {"ids", "tokens", "token"}),
    ("image", {"image", "images", "pixel", "img"}),
    ("audio", {"audio", "waveform", "wav", "pcm", "speech"}),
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
    channels_last: bool = False


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+\d*|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def role_of(spec: Spec, flow: Flow | None) -> Role:
    role = Role()
    if flow is not None:
        _from_values(spec, flow, role)
        _from_layers(spec, flow, role)
        role.kind = role.kind or "state" * _comes_back(spec, flow)
    named = _from_name(spec)
    # A name may refine what the graph shows: positions are indexes, and a mask may be used as one.
    if not role.kind or (role.kind, named) in {("index", "positions"), ("index", "mask"), ("positive", "mask")}:
        role.kind = named
    return role


def _comes_back(spec: Spec, flow: Flow) -> bool:
    """A later input of a recurrent model whose very shape is also an output's. Exporters may unroll the cell."""
    graph, shape = flow.graph, spec.shape or ()
    recurrent = graph.operators.keys() & set(_RECURRENT) or {"Sigmoid", "Tanh"} <= graph.operators.keys()
    wide = len(shape) in (2, 3) and isinstance(shape[-1], int) and shape[-1] > 1 and dtypes.is_float(spec.dtype)
    return bool(recurrent) and wide and spec in graph.inputs[1:] and any(out.shape == shape for out in graph.outputs)


def _from_name(spec: Spec) -> str:
    words = words_of(spec.name)
    integer, rank = dtypes.is_integer(spec.dtype), len(spec.shape or ())
    fits = {
        "length": integer and rank <= 1,
        "sample rate": integer and rank <= 1,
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
            kinds |= {"constant"} if role.constants else set()
        elif place == ("If", 0):
            kinds.add("branch")
        elif place == ("Range", 0):
            kinds.add("start")
        elif small and _is_length(use, flow):
            kinds.add("length")
        elif place in _MASK_SLOTS or (place == ("Sub", 1) and other is not None and (other == 1).all() and discrete):
            kinds.add("mask")
        elif place in _COUNT_SLOTS or (node.op == "Mul" and small and spec.is_static and _is_tiny(spec)):
            kinds.add("scale")
        elif place in _POSITIVE_SLOTS:
            kinds.add("positive")
        elif node.op in _RECURRENT and slot in (5, 6):
            kinds.add("state")
    order = ("constant", "index", "branch", "length", "start", "mask", "state", "scale", "positive")
    role.kind = next((kind for kind in order if kind in kinds), "")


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
    elif node.op.endswith("Loss"):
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
    outputs = {flow.origin(output.name, ("Identity", "Cast")) for output in flow.graph.outputs}
    outputs |= {node.inputs[0] for node in flow.graph.nodes if node.op == "Identity" and node.outputs[0] in outputs}
    for node, slot, _ in flow.uses(spec.name, ("Identity", "Cast")):
        if node.op == "Concat" and rank >= 3 and slot == 0 and node.outputs[0] in outputs:
            axis = node.attributes.get("axis", 0) % rank
            if not isinstance(spec.shape[axis], int):
                role.kind, role.cache_axis = "cache", axis
                return
        if node.op == "GroupQueryAttention" and slot in (3, 4):
            role.kind, role.cache_axis = "cache", 2
            return
    for node, slot, path in flow.uses(spec.name, ELEMENTWISE | RESHAPING | {"Transpose", "Pad", "Slice", "Concat"}):
        if slot != 0:
            continue
        moves = [each for each in path if each.op not in ELEMENTWISE and each.op != "Pad"]
        if node.op in CONVOLUTIONS and (weights := flow.shape(node, CONVOLUTIONS[node.op])) and len(weights) > 2:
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
