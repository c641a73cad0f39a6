"""Which inputs and outputs of a language model are its tokens, its state and their companions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Spec, Values
from .config import Config
from .flow import Flow
from .model_file import ModelFile
from .parts import EMBEDDING, ENCODER, FIRST_DECODER
from .roles import Role, kind_by_name, role_of, words_of
from .state import FOLLOWING, fits, next_values
from .structure import Graph, Node

if TYPE_CHECKING:
    from .opening import Opening

SHARED_BUFFER, CHAINED = "one shared buffer", "each output is the next input"
# What a generated sequence gives: the chosen tokens, and the logits from which each was chosen.
TOKENS, LOGITS = "tokens", "logits"
CACHE_AXIS = -2
_FOLLOWING = (*FOLLOWING, "segments")
_OF_THE_ENCODER = {"encoder", "cross"}


class Embedding(Struct):
    """For a decoder that takes embeddings in place of token ids."""

    output: str
    target: str
    """The decoder's input."""
    others: Values
    """Its further inputs, such as the features of images, which stay empty."""


class Decoder(Struct):
    tokens: str
    logits: str
    caches: dict[str, str]
    """From each input to the output that is its next value."""
    followers: dict[str, str]
    """The inputs that change from step to step, each with its role."""
    buffers: dict[str, int] = {}
    """The caches that are updated in place, each with its length, or with 0 if that is the whole sequence."""
    room: int = 0
    """The length of a cache that cannot grow."""
    shifts: bool = False
    """Whether such a cache keeps its newest token at the end."""
    mask_width: int = 0
    """If the mask cannot grow."""
    parts: dict[str, Path] = {}
    """The model's other files, by role."""
    from_encoder: dict[str, str] = {}
    """From an input to the encoder's output or input that it is."""
    crossed: dict[str, str] = {}
    """The cross-attention cache: from an input to the output of the first step that it stays."""
    embedding: Embedding | None = None
    opening: "Opening | None" = None
    start: Values = {}
    """After an encoder, the inputs of the first step. Otherwise those are the input set."""
    new_tokens: int = 0
    longest_answer: int = 0
    """Above 0 if a sequence whose tokens are kept is an answer, which stops at the end of its text."""
    only_answers: bool = False
    answer_lengths: dict[int, int] = {}
    """By input set, once it has run."""
    forced: dict[int, Any] = {}
    """By input set: the tokens to feed in place of the chosen ones, with a column for each step."""

    @property
    def binding(self) -> str:
        if self.buffers and len(self.buffers) < len(self.caches):
            return f"{SHARED_BUFFER} for attention, and otherwise {CHAINED}"
        return SHARED_BUFFER if self.buffers else CHAINED

    @property
    def lead(self) -> int:
        """How many steps feed the opening before the one that gives the first token."""
        return len(self.opening.tokens) - 1 if self.opening else 0

    @property
    def runs(self) -> int:
        """How often the parts run in one sequence, all together."""
        return (ENCODER in self.parts) + (self.lead + self.new_tokens) * (2 if self.embedding else 1)

    def following(self, name: str, like: np.ndarray, steps: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """A follower's value in each of these steps, which are the numbers of earlier tokens and of new ones."""
        kind, rows = self.followers[name], like.shape[:-1]
        if kind == "mask":
            return self._masks(like, steps)
        if kind in ("positions", "segments") and like.ndim:
            values = (np.arange(past, past + new) * (kind == "positions") for past, new in steps)
            return [np.tile(each.astype(like.dtype), (*rows, 1)) for each in values]
        numbers = (
            {"positions": past, "segments": 0, "branch": past > 0, "logits to keep": 1}
            | {"last position": past + new - 1, "total length": past + new}
            for past, new in steps
        )
        return [np.full_like(like, each[kind]) for each in numbers]

    def _masks(self, like: np.ndarray, steps: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        rows, masks = len(like), []
        ones = np.ones(rows * sum(steps[-1]), like.dtype)
        for past, new in steps:
            mask = ones[: rows * (past + new)].reshape(rows, -1)  # a view, since copies would show in the memory figure
            width = self.mask_width or (self.room + new if self.shifts else 0)
            unused = max(0, width - past - new)
            masks.append(np.pad(mask, [(0, 0), (unused, 0) if self.shifts else (0, unused)]) if unused else mask)
        return masks


def find_decoder(model: ModelFile, signature: Graph, config: Config) -> tuple[Decoder, Graph]:
    """With the inputs that its first step needs from elsewhere than an encoder."""
    inputs, outputs = list(signature.inputs), {spec.name: spec for spec in signature.outputs}
    if any(spec.containers or spec.index >= 0 for spec in inputs):
        raise _refusal(model, "it is not an ONNX decoder with a key-value cache among its inputs.")
    if FIRST_DECODER in model.parts:  # the two together are what a merged decoder is
        first = _graph_of(model.parts[FIRST_DECODER])
        inputs = list({spec.name: spec for spec in (*inputs, *first.inputs)}.values())
        outputs |= {spec.name: spec for spec in first.outputs}
    from_encoder = _from_encoder(model, inputs)
    inputs = [spec for spec in inputs if spec.name not in from_encoder]
    embedding = _embedding(model, inputs)
    roles = {spec.name: role_of(spec, model.flow) for spec in inputs}
    pairs = _by_name(inputs, outputs, config)
    others = [spec for spec in inputs if spec.name not in pairs]
    followers = {spec.name: kind for spec in others if (kind := _kind(spec, roles[spec.name]))}
    others = [spec for spec in others if spec.name not in followers]
    tokens = _tokens_among(others)
    others = [spec for spec in others if spec is not tokens]
    free = [spec for name, spec in outputs.items() if name not in pairs.values() and LOGITS not in words_of(name)]
    shapes = {spec.shape for spec in free}
    likely = [spec for spec in others if roles[spec.name].kind in ("cache", "state") or spec.shape in shapes]
    pairs |= next_values(likely, free, {spec.name: Role("cache") for spec in likely}, model.flow)
    if not pairs or tokens is None:
        raise _refusal(
            model,
            "it is not an ONNX decoder with token ids and a key-value cache among its inputs. Export it with its "
            "cache, by a task that ends in -with-past. For an encoder-decoder model, name its folder.",
        )
    if stranger := next((spec.name for spec in others if spec.name not in pairs), None):
        if words_of(stranger) & _OF_THE_ENCODER:
            raise _refusal(model, f"no part gives its input '{stranger}'. Put all the exported files in its folder.")
        raise _refusal(model, f"it is not known what its input '{stranger}' should be. Use --feed and --steps.")
    if isinstance((tokens.shape or ())[1], int) and not from_encoder:
        raise _refusal(model, "it has no input that takes any number of token ids. Give the merged decoder.")
    logits = [spec for name, spec in outputs.items() if name not in pairs.values() and dtypes.is_float(spec.dtype)]
    if not logits:
        raise _refusal(model, "it does not give logits. Export it with its language modelling head.")
    best = next((spec for spec in logits if LOGITS in words_of(spec.name)), logits[0])
    crossed = {name: pairs.pop(name) for name in list(pairs) if words_of(name) & _OF_THE_ENCODER}
    decoder = Decoder(tokens.name, best.name, pairs, followers, from_encoder=from_encoder, crossed=crossed)
    decoder.parts = {role: part.load_path.absolute() for role, part in model.parts.items()}
    decoder.embedding = embedding
    if not embedding:
        decoder.parts.pop(EMBEDDING, None)
    _size_the_caches(decoder, inputs, model.flow, config)
    return decoder, Graph(inputs, signature.outputs, notices=signature.notices)


def _refusal(model: ModelFile, cause: str) -> UsageError:
    return UsageError(f"{model.source} cannot generate tokens, because {cause}")


def _graph_of(part: ModelFile) -> Graph:
    if part.graph is None:
        raise UsageError(f"The graph of {part.path} cannot be read. Give the .onnx file that it came from.")
    return part.graph


def _tokens_among(inputs: Sequence[Spec]) -> Spec | None:
    return next((spec for spec in inputs if dtypes.is_integer(spec.dtype) and len(spec.shape or ()) == 2), None)


def _present_names(past: str) -> list[str]:
    return [past.replace(old, "present", 1) for old in ("past_key_values", "past") if old in past]


def _by_name(inputs: Sequence[Spec], outputs: Mapping[str, Spec], config: Config) -> dict[str, str]:
    """State whose names say which output is its next value, by genai_config.json's patterns or by custom."""
    pairs: dict[str, str] = {}
    for spec in inputs:
        names = []
        for past, present in config.state_names.items():
            if layer := re.fullmatch(re.escape(past).replace("%d", "([0-9]+)", 1), spec.name):
                names.append(present.replace("%d", "".join(layer.groups())))
        for name in (*names, *_present_names(spec.name)):
            if name in outputs and fits(outputs[name], replace(spec, shape=None)):
                pairs.setdefault(spec.name, name)
    return pairs


def _from_encoder(model: ModelFile, inputs: Sequence[Spec]) -> dict[str, str]:
    if ENCODER not in model.parts:
        if any(words_of(spec.name) & _OF_THE_ENCODER for spec in inputs):
            raise _refusal(model, "it is the decoder of an encoder-decoder model, whose encoder is not beside it.")
        return {}
    encoder = _graph_of(model.parts[ENCODER])
    outputs = [spec.name for spec in encoder.outputs]
    masks = [spec.name for spec in encoder.inputs if kind_by_name(spec) == "mask"]
    found = {}
    for spec in inputs:
        names, words = (
            [name for name in (spec.name, *_present_names(spec.name)) if name in outputs],
            words_of(spec.name),
        )
        if "encoder" in words and "past" not in words:
            names += masks if "mask" in words else sorted(outputs, key=lambda name: "hidden" not in name)
        if names:
            found[spec.name] = names[0]
    if not found.keys() - {name for name, source in found.items() if source in masks}:
        raise _refusal(
            model, f"it takes nothing from {model.parts[ENCODER].path.name}. Put all its exported files there."
        )
    return found


def _embedding(model: ModelFile, inputs: list[Spec]) -> Embedding | None:
    """The token ids take the place of the embeddings in `inputs`."""
    target = next((spec for spec in inputs if words_of(spec.name) & {"embeds", "embeddings"}), None)
    if target is None:
        return None
    if EMBEDDING not in model.parts:
        raise _refusal(
            model,
            f"it takes '{target.name}' in place of token ids, and has no embedding model beside it. Name that in "
            "model.embedding.filename of genai_config.json, or export the decoder with its embeddings.",
        )
    graph = _graph_of(model.parts[EMBEDDING])
    if not (tokens := _tokens_among(graph.inputs)) or not graph.outputs:
        raise _refusal(model, f"its embedding model {model.parts[EMBEDDING].path.name} takes no token ids.")
    inputs[inputs.index(target)] = replace(tokens, shape=(target.shape or tokens.shape or ())[:2])
    empty = {
        spec.name: np.zeros(
            [dim if isinstance(dim, int) else 0 for dim in spec.shape or ()], dtypes.numpy_type(spec.dtype)
        )
        for spec in graph.inputs
        if spec is not tokens
    }
    return Embedding(graph.outputs[0].name, target.name, empty)


def _kind(spec: Spec, role: Role) -> str:
    if words_of(spec.name) & _OF_THE_ENCODER:
        return ""
    if words_of(spec.name) >= {"logits", "keep"}:
        return "logits to keep"
    kinds = (role.kind, kind_by_name(spec), "segments" * ("type" in words_of(spec.name)))
    kind = next((kind for kind in kinds if kind in _FOLLOWING), "")
    return "" if kind == "mask" and len(spec.shape or ()) != 2 else kind


def _size_the_caches(decoder: Decoder, inputs: Sequence[Spec], flow: Flow | None, config: Config) -> None:
    for spec in (spec for spec in inputs if spec.name in decoder.caches):
        length = spec.shape[CACHE_AXIS] if spec.shape and len(spec.shape) == 4 else None
        fixed = length if isinstance(length, int) else 0
        node = _updating_in_place(flow, spec.name, decoder.caches[spec.name])
        if node and node.attributes.get("sliding_window_cache"):
            window = node.attributes.get("local_window_size", 0) + config.facts.get("cache slack", 0)
            decoder.buffers[spec.name] = fixed or window
        elif node and (fixed or config.may_share_cache):
            decoder.buffers[spec.name], decoder.room = fixed, fixed or decoder.room
        elif fixed and words_of(spec.name.replace("key_values", "")) & {"key", "value", "keys", "values", "k", "v"}:
            uses = flow.uses(spec.name, ("Identity", "Cast", "Slice")) if flow else ()
            decoder.room, decoder.shifts = fixed, any(use.node.op == "Concat" for use in uses)
            decoder.mask_width = 0 if decoder.shifts else fixed
    for spec in inputs:
        if decoder.followers.get(spec.name) == "mask" and isinstance(width := (spec.shape or ())[-1], int):
            decoder.mask_width = width


def _updating_in_place(flow: Flow | None, past: str, present: str) -> Node | None:
    """Only GroupQueryAttention can, and only if nothing else looks at the cache's size."""
    uses, maker = (flow.consumers.get(past, ()), flow.producers.get(present)) if flow else ((), None)
    return maker if len(uses) == 1 and uses[0][0] is maker and uses[0][0].op == "GroupQueryAttention" else None


def longest_sequence(decoder: Decoder, signature: Graph, flow: Flow | None, config: Config) -> int | None:
    """What the configuration or the model's own tables of positions allow, and a cache that cannot grow."""
    positions = [role_of(spec, flow) for spec in signature.inputs if decoder.followers.get(spec.name) == "positions"]
    rows = [size for role in positions for _, _, size in role.tables]
    if flow:
        for node in flow.graph.nodes:
            slot = {"GroupQueryAttention": 7, "RotaryEmbedding": 2}.get(node.op)
            if slot and node.domain == "com.microsoft" and (shape := flow.shape(node, slot)):
                rows.append(shape[0] if isinstance(shape[0], int) else None)
    stated = [config.facts["context"]] if "context" in config.facts else rows
    return min(filter(None, (*stated, decoder.room, decoder.mask_width)), default=None)
