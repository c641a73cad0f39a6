"""Which inputs and outputs of a language model are its tokens, its cache and their companions."""

from collections.abc import Mapping

from msgspec import Struct

from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Spec
from .flow import Flow
from .roles import Role, words_of
from .state import FOLLOWING, next_values
from .structure import Graph

SHARED_BUFFER, CHAINED = "one shared buffer", "each output is the next input"
# What a generated sequence gives: the chosen tokens, and the logits from which each was chosen.
TOKENS, LOGITS = "tokens", "logits"
_FOLLOWING = (*FOLLOWING, "segments")


class Decoder(Struct):
    tokens: str
    logits: str
    caches: dict[str, str]
    """From each input to the output that is its next value."""
    followers: dict[str, str]
    """The inputs that change from step to step, each with its role."""
    binding: str
    new_tokens: int = 0
    forced: dict[int, list[int]] = {}
    """By input set: the tokens to feed in place of the chosen ones."""


def find_decoder(name: str, graph: Graph, flow: Flow | None, roles: Mapping[str, Role], *, may_share: bool) -> Decoder:
    def refusal(cause: str) -> UsageError:
        return UsageError(f"{name} cannot generate tokens, because {cause}")

    if any("encoder" in words_of(spec.name) for spec in graph.inputs):
        raise refusal("it is part of an encoder-decoder model, and only decoder-only models are supported.")
    caches = [spec for spec in graph.inputs if roles[spec.name].kind == "cache"]
    if not caches or any(spec.containers or spec.index >= 0 for spec in graph.inputs):
        raise refusal(
            "it is not an ONNX decoder with a key-value cache among its inputs. Export it with its cache "
            "(text-generation-with-past). Encoder-decoder models are not supported."
        )
    others = [spec for spec in graph.inputs if roles[spec.name].kind != "cache"]
    ids = [spec for spec in others if dtypes.is_integer(spec.dtype) and len(spec.shape or ()) == 2]
    tokens = next((spec for spec in ids if roles[spec.name].kind not in _FOLLOWING), None)
    if tokens is None or isinstance((tokens.shape or ())[1], int):
        raise refusal("it has no input that takes any number of token ids. Give the merged decoder.")
    followers = {spec.name: _kind(spec, roles[spec.name]) for spec in others if spec is not tokens}
    if stranger := next((each for each, kind in followers.items() if not kind), None):
        raise refusal(f"it is not known what its input '{stranger}' should be in each step. Use --feed and --steps.")
    pairs = next_values(caches, graph.outputs, roles, flow)
    logits = [spec for spec in graph.outputs if spec.name not in pairs.values() and dtypes.is_float(spec.dtype)]
    if len(pairs) < len(caches) or not logits:
        raise refusal("it does not give logits and the next value of each cache. Export it with its cache.")
    can_share = may_share and flow is not None and all(_is_updated_in_place(flow, *pair) for pair in pairs.items())
    best = next((spec for spec in logits if "logits" in words_of(spec.name)), logits[0])
    return Decoder(tokens.name, best.name, pairs, followers, SHARED_BUFFER if can_share else CHAINED)


def _kind(spec: Spec, role: Role) -> str:
    if role.kind in _FOLLOWING:
        return role.kind
    if words_of(spec.name) >= {"logits", "keep"}:
        return "logits to keep"
    return "segments" if "type" in words_of(spec.name) else ""


def _is_updated_in_place(flow: Flow, past: str, present: str) -> bool:
    """Only GroupQueryAttention can, and only if nothing else looks at the cache's size."""
    uses, maker = flow.consumers.get(past, ()), flow.producers.get(present)
    return len(uses) == 1 and uses[0][0] is maker and uses[0][0].op == "GroupQueryAttention"


def longest_sequence(decoder: Decoder, flow: Flow | None, roles: Mapping[str, Role]) -> int | None:
    """What the model's own tables of positions allow."""
    positions = [roles[name] for name, kind in decoder.followers.items() if kind == "positions"]
    rows = [size for role in positions for _, _, size in role.tables]
    if flow:
        for node in flow.graph.nodes:
            slot = {"GroupQueryAttention": 7, "RotaryEmbedding": 2}.get(node.op)
            if slot and node.domain == "com.microsoft" and (shape := flow.shape(node, slot)):
                rows.append(shape[0] if isinstance(shape[0], int) else None)
    return min(filter(None, rows), default=None)
