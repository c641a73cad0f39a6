"""The prompts of a language model: random tokens, the user's tokens, or the user's text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..graph.config import folder_of
from ..settings import PROMPT_TOKENS, Inputs
from ..support.errors import UsageError, missing_extra
from ..tensors.formats import require_room
from ..tensors.generate import generate
from ..tensors.spec import Spec
from .datum import DataSet, Datum, numbered
from .workload import GENERATED


class CannotPrepare(UsageError):
    """A model has a file that says how to prepare its data, and that file cannot be used."""


def tokenizer_of(model: Path, feature: str = "--prompt") -> Any:
    path = folder_of(model) / "tokenizer.json"
    if not path.is_file():
        raise UsageError(f"--prompt needs {path}, which does not exist. Put it there, or give token ids with -d.")
    return open_tokenizer(path, feature)


def open_tokenizer(path: Path, feature: str, longest: int | None = None) -> Any:
    """It never pads, and cuts only to `longest` tokens, whatever the file asks for."""
    try:
        import tokenizers
    except ImportError:
        raise missing_extra(feature, "text", "tokenizers") from None
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
        if hasattr(tokenizer, "compile"):  # since tokenizers 1.0
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(longest) if longest else None
            return tokenizer.compile()
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if longest:
            tokenizer.enable_truncation(longest)
        return tokenizer
    except Exception as error:  # the library raises plain exceptions
        raise CannotPrepare(f"Cannot read {path}: {error}.") from None


def prompts(options: Inputs, spec: Spec, data: Sequence[DataSet], model: Path, fill: str, batch: int) -> list[DataSet]:
    """One input set for each. `fill` gives the range of the vocabulary. A single prompt fills its batch."""
    if options.prompt:
        tokenizer = tokenizer_of(model)
        found = [
            Datum("--prompt", np.array([list(tokenizer.encode(text).ids)], np.int64), place=place)
            for text, place in zip(options.prompt, numbered("--prompt", len(options.prompt)), strict=True)
        ]
    elif data:
        found = [row for each in data for row in _rows(each, spec, batch)]
    else:
        lengths = [
            length for length in options.prompt_tokens or [PROMPT_TOKENS] for _ in range(options.input_sets or 1)
        ]
        require_room(8 * batch * sum(lengths), "The prompts", "Ask for fewer or shorter ones.")
        found = [Datum(GENERATED, generate(spec, (batch, n), fill, options.seed, at)) for at, n in enumerate(lengths)]
    if empty := next((each for each in found if not each.value.size), None):
        raise UsageError(f"{empty.origin} gives an empty prompt. Give at least one token.")
    return [{spec.name: replace(each, value=np.repeat(each.value, batch // len(each.value), 0))} for each in found]


def _rows(given: DataSet, spec: Spec, batch: int) -> list[Datum]:
    """The mask, the positions and the cache follow from the tokens, so only a mask of ones may come with them."""
    datum = given.get(spec.name)
    if datum is None or not isinstance(datum.value, np.ndarray) or datum.value.ndim > 2:
        raise UsageError(f"The data has no token ids for '{spec.name}'. Give one list of them for each prompt.")
    for name, other in given.items():
        if "mask" in name and not np.all(other.value):
            raise UsageError(f"{other.origin} holds padded prompts. Give each prompt at its own length.")
    rows = np.atleast_2d(datum.value)
    if not datum.shaped and rows.shape[1] == 1:  # one id in each line
        rows = rows.T
    if len(rows) > 1 and len(rows) % batch:
        raise UsageError(f"{datum.origin} has {len(rows):,} prompts, which do not make whole batches of {batch:,}.")
    batches = np.split(rows, max(1, len(rows) // batch))
    places = numbered(datum.source, len(batches), batch)
    return [Datum(datum.origin, each, place=place) for each, place in zip(batches, places, strict=True)]
