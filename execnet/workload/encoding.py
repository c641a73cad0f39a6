"""Feeding sentences to an encoder, through the tokenizer beside it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..graph.config import Config, files_beside
from ..graph.roles import kind_by_name, words_of
from ..graph.sizes import key_of
from ..results.notices import Note
from ..settings import MAX_INPUT_SETS
from ..support import files
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors.sentences import Sentence, fields_of, holds_text, read_sentences
from ..tensors.spec import Spec, Values
from ..tensors.tables import note_unused
from .choices import Choices
from .datum import DataSet, Datum, numbered
from .prompts import CannotPrepare, open_tokenizer

_FILE = "tokenizer.json"
_MAX_BYTES = 2**28
_FIELDS = {"index": "ids", "mask": "attention_mask", "segments": "type_ids"}


class _Lengths(msgspec.Struct):
    """What tokenizer.json says about them."""

    padding: dict[str, Any] | None = None
    truncation: dict[str, Any] | None = None


def tokenizers_differ(first: Path, second: Path) -> bool:
    """For two models. One that has no tokenizer gets the other's tokens."""
    beside = (
        [path for path in files_beside(model) if path.name == _FILE and path.is_file()] for model in (first, second)
    )
    return len({files.read_bytes(found[0], _MAX_BYTES, "") for found in beside if found}) > 1


class SentenceEncoder:
    def __init__(self, model: Path, config: Config, inputs: Sequence[Spec], choices: Choices, note: Note) -> None:
        self._config, self._inputs, self._choices, self._note = config, inputs, choices, note
        places = [path for path in files_beside(model) if path.name == _FILE]
        self._places = [*places, *([config.folder / _FILE] if config.folder else [])]
        own = [spec for spec in inputs if len(spec.shape or (1, 1)) <= 2 and not spec.containers]
        own = [spec for spec in own if not words_of(spec.name) & {"decoder", "global"}]
        self._fields = {spec: _FIELDS[kind] for spec in own if (kind := kind_by_name(spec)) in _FIELDS}
        tokens = [spec for spec, field in self._fields.items() if field == "ids"]
        self._tokens = tokens[0] if len(tokens) == 1 else None
        self._fields = {s: field for s, field in self._fields.items() if field == "ids" or s.name not in choices.fills}
        self._tokenizer: Any = None
        self._cutter: Any = None
        self._padding: dict[str, Any] = {}
        self._length: int | None = None
        self._longest: int | None = None
        self.preparation = ""
        """It differs between models that turn the same sentences into other values. Empty if there were none."""

    @cached_property
    def _file(self) -> Path | None:
        return next(filter(Path.is_file, self._places), None)

    @property
    def _takes_text(self) -> bool:
        return self._tokens is not None and bool(self._file or self._tokens.name == "input_ids")

    def is_sentence(self, record: object) -> bool:
        return self._takes_text and holds_text(record, [each.name for each in self._inputs])

    def values_of(self, record: object, origin: str, note: Note) -> Values:
        """For a record that is a sentence. Any thread may call it."""
        fields = fields_of(record, origin)
        note_unused(note, origin, [key for key in record if key not in fields] if isinstance(record, dict) else [])
        [encoding] = self._encoded([tuple(fields.values())], origin, note)
        return {each.name: self._row(encoding, each) for each in self._fields}

    def sets_in(self, path: Path, origin: str, name: str | None = None) -> list[DataSet] | None:
        """One for each sentence. None if the file holds something else. `name` is the input that it was given for."""
        if not (self._tokens and self._takes_text) or name not in (None, self._tokens.name):
            return None
        sentences = read_sentences(path, [each.name for each in self._inputs], self._note)
        if sentences is None:
            return None
        if len(sentences) > MAX_INPUT_SETS:
            raise UsageError(f"{origin} has {len(sentences):,} sentences, and the limit is {MAX_INPUT_SETS:,} sets.")
        encodings = self._encoded(sentences, origin, self._note)
        what = counted(len(sentences), "pair" if sentences[0][1:] else "sentence")
        described = f"{origin} ({what}, tokenized{f', padded to {self._length:,}' if self._length else ''})"
        return [
            {each.name: Datum(described, self._row(encoding, each), place=place) for each in self._fields}
            for encoding, place in zip(encodings, numbered(origin, len(encodings)), strict=True)
        ]

    def _open(self, path: Path, spec: Spec) -> None:
        import hashlib

        tokenizer, content = open_tokenizer(path, "Text for -d"), files.read_bytes(path, _MAX_BYTES, "")
        lengths = msgspec.json.decode(content, type=_Lengths)
        self._length = self._fixed_length(spec)
        if (context := self._config.facts.get("context")) and context % 8 == 2:
            context -= 2  # RoBERTa and its kin never use their first two positions
        self._longest = self._length or context or (lengths.truncation or {}).get("max_length")
        usual = (tokenizer.token_to_id(token) for token in ("[PAD]", "<pad>", "<|endoftext|>"))
        self._padding = {"pad_id": next((each for each in usual if each is not None), None), **(lengths.padding or {})}
        if self._length and self._padding["pad_id"] is None:
            raise CannotPrepare(f"'{spec.name}' takes {self._length:,} tokens, but {path} has no 'padding'. Add it.")
        fields = sorted(self._fields.values())
        self.preparation = f"{hashlib.sha256(content).hexdigest()} {fields} {self._length} {self._longest}"
        self._tokenizer = tokenizer  # last, since another thread takes it to mean that all is ready

    def _fixed_length(self, spec: Spec) -> int | None:
        shape = self._choices.shapes.get(spec.name, spec.shape)
        if not shape:
            return None
        *batches, lengths = (
            {dim if isinstance(dim, int) else mix.get(key_of(spec, axis)) for mix, _ in self._choices.mixes}
            for axis, dim in enumerate(shape)
        )
        if len(lengths) > 1 or any(sizes - {None, 1} for sizes in batches):
            raise UsageError(
                f"Each sentence is one input set, so '{spec.name}' needs a batch of 1, and one length or a free one. "
                "Change --dim or -s, or give token ids."
            )
        return lengths.pop()

    def _encoded(self, sentences: Sequence[Sentence], origin: str, note: Note) -> list[Any]:
        if (path := self._file) is None or self._tokens is None:
            raise UsageError(f"{origin} holds text, which needs {self._places[0]}. Put it there, or give token ids.")
        if self._tokenizer is None:
            self._open(path, self._tokens)
        encodings = [_encode(self._tokenizer, each, path) for each in sentences]
        sizes = [len(each.ids) for each in encodings]
        if 0 in sizes:
            raise UsageError(f"{numbered(origin, len(sizes))[sizes.index(0)]} gives no tokens. Remove it.")
        if cut := [at for at, size in enumerate(sizes) if size > (self._longest or size)]:
            self._cutter = self._cutter or open_tokenizer(path, "Text for -d", self._longest)
            for at in cut:
                encodings[at] = _encode(self._cutter, sentences[at], path)
            what = f"cut {counted(len(cut), 'sentence')} to the {self._longest:,} tokens that the model takes"
            note("text-cut", f"{origin}: {what}." + (f" The first is number {cut[0] + 1:,}." if sizes[1:] else ""))
        return encodings

    def _row(self, encoding: Any, spec: Spec) -> np.ndarray:
        field = self._fields[spec]
        row = np.array(getattr(encoding, field), np.int64)
        missing = max(0, (self._length or 0) - row.size)
        if missing:
            sides = (missing, 0) if self._padding.get("direction") == "Left" else (0, missing)
            value = {"ids": self._padding["pad_id"], "type_ids": self._padding.get("pad_type_id", 0)}.get(field, 0)
            row = np.pad(row, sides, constant_values=value)
        return row if spec.shape and len(spec.shape) == 1 else row[None]


def _encode(tokenizer: Any, sentence: Sentence, path: Path) -> Any:
    try:
        is_new = not hasattr(tokenizer, "no_padding")  # since tokenizers 1.0, a pair is one argument
        return tokenizer.encode(sentence) if is_new and sentence[1:] else tokenizer.encode(*sentence)
    except Exception as error:  # the library raises plain exceptions
        raise CannotPrepare(f"{path} cannot encode the text: {error}.") from None
