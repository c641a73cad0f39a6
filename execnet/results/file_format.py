"""Reading and writing result files. Format 1 changes only by addition, and older files are brought up to date here."""

import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..support import files
from ..support.errors import UsageError
from .notices import Notice
from .records import ACCURACY_LIMITS, Column, Run
from .result import About, Lists, Result

FORMAT = 1
MAX_RESULT_BYTES = 1024 * 2**20
# For each list, the field that names the case of an entry.
_OWNERS = {"runs": "case", "comparisons": "owner", "explanations": "candidate", "layers": "candidate"}

Saved: Any = msgspec.defstruct(
    "Result",
    [
        ("format", int, FORMAT),
        *((each.name, each.type, []) for each in msgspec.structs.fields(Lists)),
        ("notices", list[Notice], []),
        ("warnings", list[str], []),
        ("strict", bool, False),
    ],
    bases=(About,),
)


def _about(source: About) -> dict[str, Any]:
    return {name: getattr(source, name) for name in About.__struct_fields__}


def to_json(result: Result) -> bytes:
    lists = {name: getattr(result, name) for name in (*Lists.__struct_fields__, "notices", "warnings")}
    lists["comparisons"] = [replace(each, strict=bool(each.strict)) for each in result.comparisons]
    saved = Saved(**_about(result), **lists, strict=any(each.strict for each in result.comparisons))
    try:
        return msgspec.json.encode(saved, enc_hook=Column.tolist)
    except UnicodeEncodeError:  # a file name in bytes that are not UTF-8
        return msgspec.json.encode(_valid_text(msgspec.to_builtins(saved, enc_hook=Column.tolist)))


def _valid_text(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="replace")
    if isinstance(value, dict):
        return {_valid_text(key): _valid_text(each) for key, each in value.items()}
    return [_valid_text(each) for each in value] if isinstance(value, list | tuple) else value


def _to_column(_kind: type, values: Any) -> Column:
    if not isinstance(values, list):
        raise TypeError("Expected a list of integers")
    try:
        return Column(values)
    except OverflowError:
        raise ValueError("A number is too large") from None


def read(path: str | Path) -> Result:
    class Header(msgspec.Struct):
        format: int

    text = files.read_text(Path(path), MAX_RESULT_BYTES)
    try:
        version = msgspec.json.decode(text, type=Header).format
        if version > FORMAT:
            raise UsageError(f"{path} has format {version}, and this execnet reads up to {FORMAT}. Upgrade execnet.")
        if version < 1:
            raise ValueError(f"there is no format {version}")
        saved = msgspec.json.decode(text, type=Saved, dec_hook=_to_column)
        for run in saved.runs:
            _check_run(run)
            run.samples.status = [sys.intern(status) for status in run.samples.status]
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged or not an execnet result ({error}). Save it again with --json.") from None
    _fill_in(saved)
    result = Result(**_about(saved))
    for name in saved.cases:
        result.case(name)
    for name in Lists.__struct_fields__:
        for each in getattr(saved, name):
            getattr(result.case(getattr(each, _OWNERS.get(name, "run"))), name).append(each)
    for notice in saved.notices:
        result.case(notice.case).notices.take([notice], case="")
    return result


def _check_run(run: Run) -> None:
    rows = run.samples
    required = (rows.worker, rows.input_set, rows.status, rows.scheduled_ns, rows.start_ns, rows.end_ns)
    if any(len(column) != len(rows.id) for column in (*required, *filter(len, (rows.output, rows.stream, rows.step)))):
        raise ValueError("its sample columns differ in length")
    if max(rows.output, default=-1) >= len(run.outputs):
        raise ValueError("a sample refers to an output that is not there")
    if run.summary and run.summary.count < 1:
        raise ValueError("a summary covers no inference")


def _fill_in(saved: Any) -> None:
    """Before 0.3.0, a file kept these facts in names and sentences, or once for all its comparisons."""
    saved.notices = saved.notices or [Notice("uncoded", text) for text in saved.warnings]
    saved.comparisons = [
        replace(
            each, strict=each.strict if each.strict is not None else saved.strict or None, is_advice=bool(saved.sweep)
        )
        for each in saved.comparisons
    ]
    for check in saved.checks:
        check.option = check.option or next((key for key in ACCURACY_LIMITS if check.check.startswith(key)), "")
    places = {f"{name} (alone)": (name, "alone") for name in saved.cases}
    for each in reversed([] if saved.sweep else saved.comparisons):
        places |= {each.baseline: (each.owner, "baseline"), each.candidate: (each.owner, "candidate")}
    for run in saved.runs:
        if not run.case:
            run.case, run.role = places.get(run.name, (run.name, ""))


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Saved, schema_hook=lambda _: {"type": "array", "items": {"type": "integer"}})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
