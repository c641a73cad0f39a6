"""Sound files, as samples between -1 and 1."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support import files
from ..support.errors import UsageError
from . import suffixes
from .formats import first_bytes, require_room

MAX_BYTES = 2**30
SUFFIXES = suffixes.SOUND
_FIRST_BYTES = re.compile(rb"(?s)(RIFF|RIFX|RF64)....WAVE|fLaC|OggS\0|ID3[\2-\4]\0|FORM....AIF|\.snd\0|....ftypM4A")
_UNKNOWN_LENGTH = 0x7FFF0000
"""A program that writes to a pipe promises at least this many bytes."""
_SHORTEN = "Cut it into shorter files."
_CONVERT = "Convert it, as in: ffmpeg -i FILE sound.wav"


class Sound(NamedTuple):
    samples: np.ndarray
    """Mixed down to one channel."""
    rate: int
    channels: int


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or bool(_FIRST_BYTES.match(first_bytes(path, 12)))


def read_sound(path: Path) -> Sound:
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(files.read_bytes(path, MAX_BYTES, _SHORTEN))) as file:
            require_room(4 * file.frames * file.channels, str(path), _SHORTEN)
            # libsndfile reads what there is of a file that is cut off, and says so only in its log.
            promised = re.search(r"^ *(?:data|SSND|Data Size) +: (\d+) \(should be", file.extra_info, re.MULTILINE)
            samples = file.read(file.frames, "float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise UsageError(f"{path} cannot be read as sound: {error.error_string} {_CONVERT}") from None
    if promised and int(promised[1]) < _UNKNOWN_LENGTH:
        raise UsageError(f"{path} is cut off. Save it again.")
    if not samples.size:
        raise UsageError(f"{path} holds no samples, or its header does not count them. {_CONVERT}")
    return Sound(samples.mean(axis=1, dtype=np.float32), file.samplerate, file.channels)


def resampled_size(size: int, rate: int, wanted: int) -> int:
    return -(-size * wanted // rate)


def resampled(samples: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    if rate == wanted:
        return samples
    import soxr

    size = resampled_size(samples.size, rate, wanted)
    result = soxr.resample(samples, rate, wanted)[:size]
    return np.pad(result, (0, size - result.size))
