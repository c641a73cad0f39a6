"""WAV files, as samples between -1 and 1."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support import files
from ..support.errors import UsageError

MAX_BYTES = 2**30
_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_ENCODINGS = {2: "ADPCM", 6: "A-law", 7: "µ-law", 17: "ADPCM", 49: "GSM", 85: "MP3"}
_OTHERS_BY_CONTENT = {
    "FLAC": rb"fLaC",
    "Ogg": rb"OggS\0",
    "MP3": rb"ID3[\2-\4]\0",
    "AIFF": rb"FORM....AIF",
    "MP4": rb"....ftyp(M4A|mp4|isom)",
    "RF64": rb"RF64....WAVE",
    "big-endian WAV": rb"RIFX....WAVE",
}
_OTHERS_BY_SUFFIX = {".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".wma", ".amr", ".au"}
SUFFIXES = {".wav", ".wave", *_OTHERS_BY_SUFFIX}


class Sound(NamedTuple):
    samples: np.ndarray
    """Mixed down to one channel."""
    rate: int
    channels: int


def _head(path: Path) -> bytes:
    if not path.is_file():  # a pipe can be read only once
        return b""
    with path.open("rb") as file:
        return file.read(12)


def _other_format(path: Path) -> str | None:
    head = _head(path)
    by_content = (name for name, start in _OTHERS_BY_CONTENT.items() if re.match(start, head, re.DOTALL))
    is_named_so = path.suffix.lower() in _OTHERS_BY_SUFFIX and not _is_wave(head)
    return next(by_content, path.suffix[1:].upper() if is_named_so else None)


def _is_wave(head: bytes) -> bool:
    return head[:4] == b"RIFF" and head[8:12] == b"WAVE"


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or _is_wave(_head(path)) or _other_format(path) is not None


def _refusal(path: Path, name: str) -> UsageError:
    return UsageError(
        f"{path} is {name} audio, and only plain WAV is read. Convert it, as in: ffmpeg -i FILE sound.wav"
    )


def read_sound(path: Path) -> Sound:
    """The standard library's `wave` reads neither float samples nor, before Python 3.12, most 24-bit files."""
    if name := _other_format(path):
        raise _refusal(path, name)
    data = files.read_bytes(path, MAX_BYTES, "Cut it into shorter files.")
    if not _is_wave(data):
        raise UsageError(f"{path} is not a WAV file. If it holds raw samples, name it .bin.")
    try:
        header, body = _chunks(memoryview(data))
        encoding, channels, rate, _, frame_bytes = struct.unpack_from("<HHIIH", header)
        if encoding == _EXTENSIBLE:
            (encoding,) = struct.unpack_from("<H", header, 24)
        if encoding not in (_INTEGERS, _FLOATS):
            raise _refusal(path, _ENCODINGS.get(encoding, "compressed"))
        if not (channels and rate and frame_bytes) or frame_bytes % channels:
            raise ValueError("its header makes no sense")
        samples = _samples(body[: len(body) - len(body) % frame_bytes], frame_bytes // channels, encoding)
    except (ValueError, struct.error) as error:
        raise UsageError(f"{path} is not a whole WAV file: {error}. Save it again.") from None
    if not samples.size:
        raise UsageError(f"{path} holds no samples.")
    return Sound(samples.reshape(-1, channels).mean(axis=1, dtype=np.float32), rate, channels)


def _chunks(data: memoryview) -> tuple[memoryview, memoryview]:
    at, header = 12, None
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        at += 8
        if name == b"fmt ":
            header = data[at : at + size]
        elif name == b"data" and header is not None:
            if size == 0 or size >= 0x7FFF0000:  # a program that wrote to a pipe did not know the length
                return header, data[at:]
            if at + size > len(data):
                raise ValueError("it is cut off")
            return header, data[at : at + size]
        at += size + size % 2
    raise ValueError("it has no samples")


def _samples(body: memoryview, width: int, encoding: int) -> np.ndarray:
    if width not in ((4, 8) if encoding == _FLOATS else (1, 2, 3, 4)):
        raise ValueError(f"its samples have {8 * width} bits")
    if encoding == _FLOATS:
        return np.frombuffer(body, f"<f{width}").astype(np.float32)
    if width == 1:  # only these are unsigned
        return (np.frombuffer(body, np.uint8).astype(np.float32) - 128) / 128
    words = np.zeros((len(body) // width, 4), np.uint8)
    words[:, 4 - width :] = np.frombuffer(body, np.uint8).reshape(-1, width)
    return words.view("<i4").reshape(-1).astype(np.float32) / 2**31
