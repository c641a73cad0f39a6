"""The runtime's error texts, taken apart and said plainly."""

import re

from ...support.errors import Cancelled, ExecnetError, Failure, ModelError, OutOfMemory, UsageError

_CODES = "OK FAIL INVALID_ARGUMENT NO_SUCHFILE NO_MODEL ENGINE_ERROR RUNTIME_EXCEPTION INVALID_PROTOBUF MODEL_LOADED"
CODES = [*_CODES.split(), "NOT_IMPLEMENTED", "INVALID_GRAPH", "EP_FAIL"]
_HEAD = re.compile(r"\[ONNXRuntimeError\] : \d+ : (\w+) : |Error in execution: |Exception during initialization: ")
_NODE = re.compile(r"Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: ")
_PLACE = re.compile(r"(\S+\.(?:cc|h|cpp|cu|hpp)):(\d+) ")
_ASSERTION = re.compile(r"^.* was false\. *")
_CURES = (
    (
        r"(?P<domain>[\w.]+):(?P<op>\w+)\(-?\d+\) is not a registered function",
        "The model needs the operator {op} of the domain '{domain}'. Give its library with --custom-ops LIB.",
    ),
    (
        r"Available memory of \d+ is smaller than requested bytes of (?P<bytes>\d+)",
        "The arena is full, and {bytes} more bytes were needed. Raise --arena-max-mem.",
    ),
    (
        r"bad_alloc|Failed to allocate memory|MemoryError|Cannot allocate memory",
        "Memory ran out. Use smaller inputs (--dim, -s) or fewer workers.",
    ),
    (
        r"Unsupported model IR version: (?P<has>\d+), max supported IR version: (?P<most>\d+)",
        "The model has IR version {has}, and this onnxruntime reads only up to {most}. Use a newer onnxruntime, or "
        "export the model with an older onnx.",
    ),
    (
        r"(?s)Opset (?P<has>\d+) is under development.*support for domain (?P<domain>\S+) is till opset (?P<most>\d+)",
        "The model has opset {has} of {domain}, and this onnxruntime runs only up to {most}. Use a newer onnxruntime, "
        "or export the model for opset {most}.",
    ),
    (
        r"fallback to CPU EP has been explicitly disabled",
        "Some nodes would fall back to the CPU, which --no-fallback forbids.",
    ),
)
_OUT_OF_MEMORY = _CURES[1:3]


def parse_failure(error: BaseException, code: str = "FAIL") -> Failure:
    raw = str(error) or type(error).__name__
    text = " ".join(raw.split())
    code = next(filter(None, _HEAD.findall(text)), code)
    nodes = _NODE.findall(text)  # from the outermost subgraph in
    text = _NODE.sub("", _HEAD.sub("", text))
    file = function = line = None
    while place := _PLACE.search(text):
        file, line = place[1], int(place[2])
        function, rest = _split_signature(text[place.end() :])
        text = text[: place.start()] + (_ASSERTION.sub("", rest) or rest)
    operator, node = nodes[-1] if nodes else (None, None)
    return Failure(code, text.strip().rstrip(".") + ".", node or None, operator, file, function, line, raw)


def _split_signature(text: str) -> tuple[str | None, str]:
    """A C++ function's name, and what follows its signature."""
    name = re.search(r"([\w:~]+(?:<[^()]*>[\w:]*)?)\(", text)
    if name is None or "::" not in text[: name.end()]:
        word, _, rest = text.partition(" ")
        return word, rest
    depth = 0
    for at in range(name.end() - 1, len(text)):
        depth += {"(": 1, ")": -1}.get(text[at], 0)
        if not depth:
            rest = re.sub(r"^(::<lambda\(.*?\)>| const| \[with .*?\])*", "", text[at + 1 :])
            return name[1], rest.strip()
    return None, text


def explained(error: BaseException, doing: str, code: str = "FAIL") -> ExecnetError:
    """One sentence for the user, with the rest attached. `doing` starts it, as in 'The inference failed'."""
    if isinstance(error, ExecnetError):
        return error
    failure = parse_failure(error, code)
    if "terminate flag" in failure.raw:
        return Cancelled("The inference was stopped.", failure)
    for pattern, cure in _CURES:
        if match := re.search(pattern, failure.raw):
            kind = OutOfMemory if (pattern, cure) in _OUT_OF_MEMORY else ModelError
            return kind(f"{doing}. {cure.format(**match.groupdict())}", failure)
    place = f" at the {failure.operator} node{f' {failure.node!r}' if failure.node else ''}" if failure.operator else ""
    damaged = failure.code == "INVALID_PROTOBUF" or re.search(
        "ORT model verification failed|out of bounds or can not be read", failure.raw
    )
    return (UsageError if damaged else ModelError)(f"{doing}{place}: {failure.message}", failure)
