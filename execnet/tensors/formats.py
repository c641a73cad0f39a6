"""Tensor files, by extension. A new format is a reader and a writer here, and an entry in the two tables."""

import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..results.notices import Note
from ..support import files, system
from ..support.errors import UsageError, reason
from ..support.units import show_bytes
from . import dtypes, text
from .chunks import chunks
from .shelf import Stored
from .spec import Shape, Spec, Value, Values
from .suffixes import JSON_LINES

RAW_SUFFIXES = (".bin", ".raw", ".dat")
_SHAPED_SUFFIXES = (".npy", ".npz", ".pb", ".json")
_NUMBERS_AS_TEXT = rb"(\xef\xbb\xbf)?(?=.*?[0-9][\s,;])[-+0-9.eE,;\s]{4,}\Z"
_NOT_RAW = {
    "text": rb"(\xef\xbb\xbf)?(?=.*\n)[\t\n\r -~]{32,}\Z|[-0-9.]{4,}\Z",
    "a PNG image": rb"\x89PNG\r\n",
    "a JPEG image": rb"\xff\xd8\xff[\xe0\xe1]",
    "a ZIP or .npz archive": rb"PK\x03\x04",
}
_LARGE_BYTES = 2**16
_MAX_PROTO_BYTES = 2**31 - 1


def first_bytes(path: Path, count: int) -> bytes:
    """Nothing for a pipe, which can be read only once."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None


def suffix_of(path: Path) -> str:
    """The extension that decides the format. A NumPy file is known by its content, whatever its name."""
    return ".npy" if first_bytes(path, 6) == b"\x93NUMPY" else path.suffix.lower()


def is_text(path: Path) -> bool:
    return suffix_of(path) not in _READERS


def keeps_shape(path: Path) -> bool:
    return suffix_of(path) in _SHAPED_SUFFIXES


def require_room(byte_count: int, what: str, cure: str) -> None:
    # Asking the system costs more than a small allocation does.
    if byte_count > 2**26 and byte_count > (room := system.available_memory()):
        raise UsageError(f"{what} would take {show_bytes(byte_count)}, and {show_bytes(room)} is free. {cure}")


def read_value(path: Path, spec: Spec, note: Note) -> Value:
    """One value as the file has it: not yet cast, and flat or a table if the format keeps no shape."""
    return _READERS.get(suffix_of(path), _read_text)(path, spec, note)


def read_named(path: Path, specs: dict[str, Spec]) -> list[Values] | None:
    """The sets of named values in an .npz or JSON file, for `from_plain`; None if it holds one bare value."""
    if suffix_of(path) == ".npz":
        arrays = _load_npz(path)
        return None if len(arrays) == 1 and not arrays.keys() & specs.keys() else [arrays]
    if suffix_of(path) != ".json":
        return None
    document = load_json(path)
    sets = document if isinstance(document, list) and document else [document]
    takes_maps = any("map" in spec.containers for spec in specs.values())
    if not all(isinstance(each, dict) and (each.keys() & specs.keys() or not takes_maps) for each in sets):
        return None
    return sets


def _load_npy(file: Any, size: int, origin: object) -> np.ndarray:
    try:
        version = np.lib.format.read_magic(file)
        header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, _, kind = header(file)
        if kind.hasobject:
            raise UsageError(f"{origin} holds pickled objects, which are never loaded. Save numbers or dtype=str.")
        if math.prod(shape) * kind.itemsize > size:
            raise ValueError("it is cut off")
        require_room(size, str(origin), "Use a smaller file.")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, SyntaxError) as error:
        raise UsageError(f"{origin} is not a whole NumPy file: {error}. Save it again with numpy.save.") from None


def _read_npy(path: Path, spec: Spec, _note: Note) -> np.ndarray:
    try:
        with path.open("rb") as file:
            array = _load_npy(file, path.stat().st_size, path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None
    # NumPy saves an ml_dtypes array as nameless bytes.
    if array.dtype.kind == "V" and dtypes.is_exotic(spec.dtype):
        kind = dtypes.numpy_type(spec.dtype)
        return array.view(kind) if kind.itemsize == array.itemsize else array
    return array


def mapped_npy(path: Path) -> np.memmap | None:
    """A whole .npy file of plain numbers, unread. Anything else is for `read_value`, with its errors."""
    with suppress(OSError, ValueError, EOFError, SyntaxError):
        if suffix_of(path) == ".npy" and path.is_file():
            array: np.memmap = np.lib.format.open_memmap(path, "r")
            return array if array.dtype.kind in "biuf" else None
    return None


def large_npy(path: Path) -> Stored | None:
    """Left where it is."""
    array = mapped_npy(path)
    if array is None or array.nbytes <= _LARGE_BYTES or not array.flags.c_contiguous:
        return None
    return Stored(path.absolute(), array.offset, array.dtype, array.shape)


def _load_npz(path: Path) -> Values:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as archive:
            require_room(sum(entry.file_size for entry in archive.infolist()), str(path), "Use a smaller file.")
            return {
                entry.filename.removesuffix(".npy"): _load_npy(archive.open(entry), entry.file_size, path)
                for entry in archive.infolist()
            }
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}. Save it again with numpy.savez.") from None


def _read_npz(path: Path, spec: Spec, _note: Note) -> np.ndarray:
    arrays = _load_npz(path)
    if spec.name not in arrays and len(arrays) != 1:
        raise UsageError(f"{path} has no array named '{spec.name}'. It has: {', '.join(arrays) or 'none'}.")
    return arrays.get(spec.name, next(iter(arrays.values())))


def load_json(path: Path, limit: int = files.MAX_TEXT_BYTES, advice: str = "Save it as .npy instead.") -> Any:
    try:
        return json.loads(files.read_text(path, limit, advice))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None


def _read_json(path: Path, spec: Spec, _note: Note) -> Value:
    document = load_json(path)
    named = isinstance(document, dict) and spec.name in document and "map" not in spec.containers
    return from_plain(document[spec.name] if named else document, spec, str(path))


def from_plain(value: Any, spec: Spec | None, origin: str) -> Value:
    """Nested lists, from JSON or a user's function, as the kind of value that `spec` describes."""

    def build(item: Any, containers: tuple[str, ...]) -> Value:
        if containers[:1] == ("optional",):
            return None if item is None else build(item, containers[1:])
        if containers[:1] == ("sequence",):
            if not isinstance(item, list | tuple):
                raise ValueError("a list is needed")
            return [build(each, containers[1:]) for each in item]
        if containers:
            return {(key if spec and spec.key_dtype == "string" else int(key)): each for key, each in item.items()}
        array = np.asarray(item)
        if array.dtype.kind == "U":
            array = np.array(item, object)
        if array.dtype.kind == "f" and spec and spec.dtype == "uint64" and not isinstance(item, np.ndarray):
            exact = np.array(item, object)  # NumPy makes floats of a mix of small and very large integers
            array = exact.astype(np.uint64) if all(isinstance(n, int) and n >= 0 for n in exact.flat) else array
        if array.dtype.kind == "O" and not all(isinstance(each, str | bytes) for each in array.flat):
            raise ValueError("it has a null, an object, or a mix of text and numbers")
        return array

    try:
        return build(value, spec.containers if spec else ())
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = "its rows differ in length" if "inhomogeneous" in str(error) else error
        raise UsageError(f"{origin} does not hold a {spec.type_name if spec else 'tensor'} value: {cause}.") from None


def _read_proto(path: Path, spec: Spec, _note: Note) -> Value:
    import onnx
    from google.protobuf.message import DecodeError
    from onnx import numpy_helper

    data = files.read_bytes(path, _MAX_PROTO_BYTES, "Save it as .npy instead.")
    try:
        if not spec.containers:
            tensor = onnx.TensorProto.FromString(data)
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                raise ValueError("its data is in another file")
            return numpy_helper.to_array(tensor)
        if spec.containers[0] == "sequence":
            return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
        if spec.containers[0] == "optional":
            return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
        return numpy_helper.to_dict(onnx.MapProto.FromString(data))
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{path} is not an ONNX {spec.type_name} value: {error}.") from None


def _read_raw(path: Path, spec: Spec, _note: Note) -> np.ndarray:
    if not spec.is_numeric_tensor:
        raise UsageError(f"{path} is raw bytes, which cannot hold the {spec.type_name} '{spec.name}'. Use JSON or .pb.")
    data = files.read_bytes(path, system.available_memory() // 2, "It would not fit in memory.")
    fixed = math.prod(dim for dim in spec.shape or () if isinstance(dim, int))
    unit = dtypes.byte_count(spec.dtype, fixed)
    if len(data) != unit if spec.is_static else len(data) % max(1, dtypes.byte_count(spec.dtype, 1)):
        needed = f"{unit}" if spec.is_static else f"a multiple of {unit}"
        raise UsageError(f"{path} has {len(data)} bytes, but '{spec.name}' ({spec.dtype}) needs {needed}.")
    # An input of bytes may well take a whole file, which the model decodes.
    others = (
        {"text": _NUMBERS_AS_TEXT} if spec.dtype in ("uint8", "int8") else _NOT_RAW | {"plain text": _NUMBERS_AS_TEXT}
    )
    if kind := next((kind for kind, pattern in others.items() if re.match(pattern, data[:4096])), None):
        raise UsageError(
            f"{path} looks like {kind}, but its extension means raw {spec.dtype} bytes. "
            "Give it the extension of its format, or save the values as .npy."
        )
    return dtypes.unpacked(data, spec.dtype, (fixed if spec.is_static else -1,))


def _read_text(path: Path, spec: Spec, note: Note) -> np.ndarray:
    if set(spec.containers) - {"optional"}:
        raise UsageError(f"{path} is text, which cannot hold the {spec.type_name} '{spec.name}'. Use JSON or .pb.")
    if spec.dtype == "string":
        return text.read_strings(path)
    return text.read_numbers(path, spec, note).values


def check_format(path: Path, spec: Spec) -> None:
    """Refuse, before running, a format that would lose something."""
    suffix = path.suffix.lower()
    if suffix in JSON_LINES:
        raise UsageError(f"-w does not write JSON Lines. Use: --format jsonl > {path}")
    is_nested = set(spec.containers) - {"optional"}
    if (is_nested and suffix not in (".json", ".pb")) or (spec.dtype == "string" and suffix in RAW_SUFFIXES):
        raise UsageError(f"{path} cannot hold the {spec.type_name} '{spec.name}'. Write .json or .pb instead.")


def write_value(path: Path, value: Value, spec: Spec) -> None:
    suffix = path.suffix.lower()
    if not isinstance(value, np.ndarray) and suffix not in (".json", ".pb"):
        raise UsageError(f"{path} cannot hold '{spec.name}', which is not a tensor. Write .json or .pb instead.")
    if isinstance(value, np.ndarray):
        write_joined(path, [value], value.shape, spec)
        return
    with files.replacing(path) as file:
        file.write(_WRITERS[suffix](value, spec, path))


def write_joined(path: Path, parts: Iterable[np.ndarray], shape: Shape, spec: Spec) -> None:
    """Tensors of one type, whose values in a row make a tensor of `shape`. In text, each starts a new line."""
    with files.replacing(path) as file:
        file.writelines(_pieces(path, iter(parts), shape, spec))


def _pieces(path: Path, rest: Iterator[np.ndarray], shape: Shape, spec: Spec) -> Iterator[bytes]:
    """The file's bytes. Where the format allows it, the parts are never in memory together."""
    suffix, first = path.suffix.lower(), next(rest)
    parts, kind = chain([first], rest), dtypes.name_of(first)
    if suffix not in _WRITERS:
        yield from (text.to_text(part, path).encode() for part in parts)
    elif suffix in (".npy", *RAW_SUFFIXES) and kind != "string" and not dtypes.is_exotic(kind):
        if suffix == ".npy":
            yield _npy_header(first.dtype, shape)
        yield from (chunk.tobytes() for part in parts for chunk in chunks(part))
    elif suffix == ".pb" and kind != "string" and dtypes.byte_count(kind, math.prod(shape)) > _MAX_PROTO_BYTES:
        raise UsageError(f"{path} cannot hold over 2 GiB. Write .npy instead, or use --output-dir.")
    else:
        whole = first if first.shape == shape else np.concatenate([part.reshape(-1) for part in parts])
        yield _WRITERS[suffix](whole.reshape(shape), spec, path)


def _npy_header(kind: np.dtype, shape: Shape) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": kind.str, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def npy_bytes(value: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, value.astype(str) if value.dtype == object else dtypes.widened(value), allow_pickle=False)
    return buffer.getvalue()


def _npz_bytes(value: np.ndarray, spec: Spec, path: Path) -> bytes:
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # Unpacking the archive must not leave its folder.
        plain = spec.name.replace("_", "").isalnum()
        archive.writestr(f"{spec.name if plain else 'arr_0'}.npy", npy_bytes(value))
    return buffer.getvalue()


def _proto_bytes(value: Value, spec: Spec, path: Path) -> bytes:
    from onnx import numpy_helper

    if "map" in spec.containers:
        raise UsageError(f"{path} cannot hold the maps of '{spec.name}'. Write .json instead.")
    converters: dict[str, Any] = {"sequence": numpy_helper.from_list, "optional": numpy_helper.from_optional}
    convert = converters[spec.containers[0]] if spec.containers else numpy_helper.from_array
    return bytes(convert(value, spec.name).SerializeToString())


def _json_bytes(value: Value, _spec: Spec, _path: Path) -> bytes:
    return json.dumps(value, default=lambda array: dtypes.widened(np.asarray(array)).tolist()).encode() + b"\n"


_READERS: dict[str, Callable[[Path, Spec, Note], Value]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".pb": _read_proto,
    ".json": _read_json,
} | dict.fromkeys(RAW_SUFFIXES, _read_raw)
_WRITERS: dict[str, Callable[[Value, Spec, Path], bytes]] = {
    ".npy": lambda value, *_: npy_bytes(value),
    ".npz": _npz_bytes,
    ".pb": _proto_bytes,
    ".json": _json_bytes,
} | dict.fromkeys(RAW_SUFFIXES, lambda value, *_: dtypes.packed(value).tobytes())
