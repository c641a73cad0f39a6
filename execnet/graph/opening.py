"""How an encoder-decoder model's text opens and ends, as its configuration files say."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..support.errors import UsageError
from ..tensors.formats import load_json
from .config import Config

_Token = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_MAX_TOKENIZER_BYTES = 2**28
_ENGLISH_ONLY_VOCABULARY = 51864


class Opening(msgspec.Struct):
    tokens: list[int | None]
    """They are fed before any is generated. None stands for the language, which the model chooses."""
    languages: list[int] = []
    suppressed: list[int] = []
    suppressed_at_first: list[int] = []
    ends: list[int] = []

    @property
    def highest(self) -> int:
        return max(each or 0 for each in (*self.tokens, *self.languages, *self.suppressed, *self.suppressed_at_first))


class _Stated(msgspec.Struct):
    """Under the names that transformers gives them."""

    decoder_start_token_id: _Token | None = None
    bos_token_id: _Token | None = None
    eos_token_id: _Token | list[_Token] | None = None
    forced_bos_token_id: _Token | None = None
    forced_decoder_ids: list[tuple[int, _Token | None]] | None = None
    suppress_tokens: list[_Token] | None = None
    begin_suppress_tokens: list[_Token] | None = None
    bad_words_ids: list[list[_Token]] | None = None
    no_timestamps_token_id: _Token | None = None
    lang_to_id: dict[str, _Token] | None = None
    task_to_id: dict[str, _Token] | None = None
    language: str | None = None
    task: str | None = None


def opening_of(config: Config) -> Opening:
    assert config.folder
    values = config.generation
    if values.get("type") == "whisper" and "no_timestamps_token_id" not in values:
        values = values | _from_whispers_tokenizer(config.folder / "tokenizer.json", config.facts.get("vocabulary", 0))
    try:
        stated = msgspec.convert(values, _Stated)
    except msgspec.ValidationError as error:
        raise UsageError(f"The configuration in {config.folder} cannot be used: {error}. Correct it.") from None
    start = stated.bos_token_id if stated.decoder_start_token_id is None else stated.decoder_start_token_id
    if start is None:
        raise UsageError(
            f"No file in {config.folder} gives the decoder's first token, as decoder_start_token_id. "
            "Put the model's config.json and generation_config.json there."
        )
    ends = stated.eos_token_id
    return Opening(
        tokens=[start, *_after_the_start(stated)],
        languages=sorted((stated.lang_to_id or {}).values()),
        suppressed=[*(stated.suppress_tokens or ()), *(ids[0] for ids in stated.bad_words_ids or () if len(ids) == 1)],
        suppressed_at_first=stated.begin_suppress_tokens or [],
        ends=[ends] if isinstance(ends, int) else ends or [],
    )


def _after_the_start(stated: _Stated) -> list[int | None]:
    forced = dict(stated.forced_decoder_ids or [(1, stated.forced_bos_token_id)])
    tokens = [token for _, token in sorted(forced.items()) if token is not None]
    plain = [] if stated.no_timestamps_token_id is None else [stated.no_timestamps_token_id]
    if not (stated.lang_to_id and stated.task_to_id):
        return [*tokens, *(token for token in plain if token not in tokens)]
    language = stated.lang_to_id.get(f"<|{stated.language.strip('<|>')}|>") if stated.language else forced.get(1)
    task = stated.task_to_id.get(stated.task or "") or forced.get(2) or stated.task_to_id.get("transcribe")
    return [language, *([task] if task else []), *plain]


def _from_whispers_tokenizer(path: Path, vocabulary: int) -> dict[str, Any]:
    """onnxruntime-genai leaves Whisper's opening to its caller, so only the tokenizer has those tokens."""
    if not path.is_file():
        raise UsageError(f"Whisper's first tokens are named in {path}, which does not exist. Put it there.")
    document: Any = load_json(path, _MAX_TOKENIZER_BYTES, advice="")
    try:
        ids = {each["content"]: each["id"] for each in document["added_tokens"]}
        found = {"decoder_start_token_id": ids["<|startoftranscript|>"]}
        found["no_timestamps_token_id"] = ids["<|notimestamps|>"]
        if vocabulary != _ENGLISH_ONLY_VOCABULARY:
            found["lang_to_id"] = {name: each for name, each in ids.items() if re.fullmatch(r"<\|[a-z]{2,3}\|>", name)}
            found["task_to_id"] = {"transcribe": ids["<|transcribe|>"]}
    except (LookupError, TypeError):
        raise UsageError(f"{path} lacks Whisper's special tokens. Put the model's own tokenizer there.") from None
    return found
