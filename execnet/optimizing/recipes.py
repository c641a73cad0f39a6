"""Every recipe, with when it applies. To add one, add an entry to the table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..graph.structure import Graph
from ..settings import Settings
from . import steps
from .steps import Step

_WORTH_QUANTIZING = 0.1
_PRODUCTS = ("MatMul", "Gemm", "Attention", "LSTM")
_AROUND_CONVOLUTIONS = ("Add", "Relu", "Clip", "MaxPool", "GlobalAveragePool", "Concat", "Resize")
_NO_OTHER_DEVICE = ("cpu", "azure")


@dataclass(frozen=True)
class Situation:
    """What a recipe's use depends on."""

    graph: Graph
    shares: Mapping[str, float]
    """Of the original's time, by operator."""
    goal: str
    settings: Settings
    providers: list[str]
    """The short names of those that are installed."""

    def has(self, *operators: str) -> bool:
        return any(self.graph.operators[name] for name in operators)

    def is_heavy_in(self, *operators: str) -> bool:
        return self.has_float_weights and sum(self.shares.get(name, 0) for name in operators) >= _WORTH_QUANTIZING

    def leaves_open(self, *keys: str) -> bool:
        return self.settings.given.isdisjoint(keys)

    @property
    def has_float_weights(self) -> bool:
        return any(each.dtype == "float32" and len(each.shape) > 1 for each in self.graph.constants.values())

    @property
    def is_quantized(self) -> bool:
        return any(
            mark in name for name in self.graph.operators for mark in ("Quantize", "Dequantize", "QLinear", "NBits")
        )

    @property
    def wants_less_space(self) -> bool:
        return self.goal in ("memory", "size")

    @property
    def tunes_the_arena(self) -> bool:
        return self.settings.memory.shares_arena or self.settings.memory.arena_shrink

    @property
    def has_attention(self) -> bool:
        return self.graph.operators["Softmax"] > 1 and self.has("MatMul")

    @property
    def takes_tokens(self) -> bool:
        return any("int" in spec.dtype for spec in self.graph.inputs)

    @property
    def is_on_the_cpu(self) -> bool:
        return all(name.lower().startswith("cpu") for name in self.settings.providers.compute)


@dataclass(frozen=True)
class Recipe:
    name: str
    applies: Callable[[Situation], bool]
    step: Step | None = None
    after: str = ""
    """The recipe that it starts from. If that one fails, it starts from the original."""
    options: Mapping[str, object] = field(default_factory=dict)
    keeps_outputs: bool = False
    """Apart from rounding."""


def _setting(name: str, options: Mapping[str, object], applies: Callable[[Situation], bool]) -> Recipe:
    def is_useful(it: Situation) -> bool:
        return it.goal != "size" and it.leaves_open(*options.keys() - {"session-config"}) and applies(it)

    return Recipe(name, is_useful, options=options, keeps_outputs=True)


# fmt: off
_TABLE = (
    Recipe("onnxslim", lambda it: True, steps.SLIM, keeps_outputs=True),
    Recipe("fused attention", lambda it: it.has_attention and it.takes_tokens, steps.fusion("bert"),
           keeps_outputs=True),
    Recipe("fused attention for images", lambda it: it.has_attention and not it.takes_tokens, steps.fusion("vit"),
           keeps_outputs=True),
    Recipe("dynamic int8", lambda it: it.is_heavy_in(*_PRODUCTS), steps.dynamic_int8(*_PRODUCTS), after="onnxslim"),
    Recipe("fused, dynamic int8", lambda it: it.has_attention and it.takes_tokens and it.is_heavy_in(*_PRODUCTS),
           steps.dynamic_int8(*_PRODUCTS), after="fused attention"),
    Recipe("dynamic int8 with tables", lambda it: it.wants_less_space and it.takes_tokens and it.has("Gather"),
           steps.dynamic_int8(*_PRODUCTS, "Gather"), after="onnxslim"),
    Recipe("8-bit blocks", lambda it: it.is_heavy_in("MatMul"), steps.blocks_of(8, 128), after="onnxslim"),
    Recipe("4-bit blocks", lambda it: it.wants_less_space and it.is_heavy_in("MatMul"), steps.blocks_of(4, 32),
           after="onnxslim"),
    Recipe("static int8", lambda it: it.is_heavy_in("Conv"),
           steps.static_int8(("Conv", "Gemm"), _AROUND_CONVOLUTIONS), after="onnxslim"),
    Recipe("static int8, only Conv", lambda it: it.is_heavy_in("Conv"),
           steps.static_int8(("Conv",), ("Relu", "Clip")), after="onnxslim"),
    Recipe("float16", lambda it: it.has_float_weights and (it.goal == "size" or not it.is_on_the_cpu), steps.FLOAT16,
           after="onnxslim"),
    _setting("denormals as zero", {"session-config": ["session.set_denormal_as_zero=1"]},
             lambda it: it.is_on_the_cpu and not it.wants_less_space),
    _setting("no layout changes", {"optimization-level": "extended"}, lambda it: it.is_on_the_cpu and it.has("Conv")),
    _setting("no memory pattern", {"memory-pattern": False}, lambda it: it.goal == "memory"),
    _setting("no arena", {"allocator": "system"}, lambda it: it.goal == "memory" and not it.tunes_the_arena),
)
# fmt: on


def applying(situation: Situation) -> list[Recipe]:
    others = (name for name in situation.providers if name not in _NO_OTHER_DEVICE)
    providers = [_setting(f"on {name}", {"compute": name}, lambda it: it.is_on_the_cpu) for name in others]
    return [recipe for recipe in (*_TABLE, *providers) if recipe.applies(situation)]
