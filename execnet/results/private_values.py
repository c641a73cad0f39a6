"""Which values of options, and which parts of messages, may be a secret or the user's own text."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ..settings import declaration, is_option

_HIDDEN = re.compile(r"<hidden [0-9a-f]{8}>")
_SECRET_KEY = re.compile(r"key|token|secret|passw|licen[cs]e|auth|credential", re.IGNORECASE)
# Keys whose value is one of the runtime's own words.
_CHOICE_KEY = re.compile(r"(optimizers|strategy|search|mode|type|precision|shapes|format|units|layout)$", re.IGNORECASE)
_SWITCH = r"[01]|true|false|on|off|yes|no"
_WORD = rf"{_SWITCH}|-?\d{{1,12}}|auto|none|all|default|hetero|multi|[cgn]pu|(?:fp?|bf|u?int)\d\d?"
_HARMLESS = re.compile(rf"(?:(?:{_WORD})(?:[.,;:_x]|$))*", re.IGNORECASE)
_NUMBER = r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf|true|false)"
_NUMERIC_FILL = re.compile(rf"zeros|ones|random|positions|none|{_NUMBER}(?:(?:,|\.\.) *{_NUMBER})*", re.IGNORECASE)

# Messages that quote what the user gave. The group is the quotation.
_QUOTING = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r", (?:line|row) \d+: (?:the comma in )?'(.*?)'(?: in '.*?')? (?:is not a number|may be one|may mark)",
        rf"; worst at .*?\]: (?!(?i:{_NUMBER}, expected {_NUMBER});)(.*); largest error",
        r"(?:\.py|<\w+ [0-9a-f]{8}>)(?:, line \d+)?: (?!(?:Import|ModuleNotFound|Syntax|Name)Error)\w+: (.+)",
        r"(?:could not convert string to \w+|invalid literal for int\(\) with base 10): ([^\n]+)",
        r"Bad value '(.*)' for (?:--)?(?:session-config|provider-option|prompt)",
        r"There is no option '[\w-]*[^\w'-](.*)'\. [DC]",
        r"; got '(.*)'\.",
    )
]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


def hidden(text: str) -> str:
    """Equal texts get equal masks, so saved results can still be compared."""
    return text if _HIDDEN.fullmatch(text) else f"<hidden {digest(text)}>"


def without_quoted_data(message: str) -> str:
    def masked(match: re.Match[str]) -> str:
        return message[match.start() : match.start(1)] + hidden(match[1]) + message[match.end(1) : match.end()]

    for pattern in _QUOTING:
        message = pattern.sub(masked, message)
    return message


def in_options(options: Mapping[str, object]) -> Iterator[str]:
    """The private values among options, as a result records them."""
    for name, value in options.items():
        key = declaration(name).key if is_option(name) else name
        for each in value if isinstance(value, list | tuple) else [value]:
            if private := _private_part(key, str(each)):
                yield private


def options_among(words: Sequence[str]) -> Iterator[dict[str, object]]:
    """Of a command line, which need not be valid."""
    for flag, word in pairwise(words):
        name, _, value = word.partition("=")
        if flag == "--vary":
            yield {name: [each.strip() for each in value.split(";" if ";" in value else ",")]}
        elif flag in ("--baseline", "--candidate"):
            yield {name: value}
        elif flag.startswith("--"):
            yield {flag.removeprefix("--"): word}


def _private_part(key: str, text: str) -> str:
    if key in ("prompt", "cluster"):
        return text
    if key == "fill":
        value = text.split("=", 1)[-1]
        return "" if _NUMERIC_FILL.fullmatch(text.rpartition("=")[2]) else value
    if key not in ("session-config", "provider-option"):
        return ""
    name, equals, value = text.partition("=")
    if not equals:
        return text
    if _SECRET_KEY.search(name):
        return "" if re.fullmatch(_SWITCH, value, re.IGNORECASE) else value
    return "" if _CHOICE_KEY.search(name) or _HARMLESS.fullmatch(value) else value
