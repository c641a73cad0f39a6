"""Pictures as model inputs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..support.errors import UsageError, reason
from . import dtypes, suffixes
from .spec import Shape, Spec, show_shape

SUFFIXES = suffixes.IMAGES
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class UnreadableImage(UsageError):
    """The fault is this file's, and not the options'."""


def read_image(
    path: Path, spec: Spec, shape: Shape, mean: Sequence[float], std: Sequence[float], *, as_float: bool
) -> np.ndarray:
    """Resized to `shape`, in its layout, and repeated over its batch. Floats are scaled to 0..1."""
    from PIL import Image, ImageOps

    if len(shape) > 2 and shape[-3] in _MODES and (shape[-1] not in _MODES or shape[-3] == 3):
        (channels, height, width), order = shape[-3:], (2, 0, 1)
    elif len(shape) > 2 and shape[-1] in _MODES:
        (height, width, channels), order = shape[-3:], (0, 1, 2)
    elif len(shape) in (2, 3) and min(shape[-2:]) > 1:
        channels, (height, width), order = 1, shape[-2:], (2, 0, 1)
    else:
        raise UsageError(f"{path} is an image, but input '{spec.name}' {show_shape(shape)} is not shaped like one.")
    try:
        with Image.open(path) as opened:
            upright = ImageOps.exif_transpose(opened)
            if upright.mode.startswith(("I", "F")):  # deep grey, which convert() would clip
                upright = Image.fromarray(_as_bytes(np.asarray(upright)))
            if upright.has_transparency_data and channels < 4:
                upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
            resized = upright.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImage(f"Cannot read the image {path}: {reason(error)}.") from None
    pixels = np.asarray(resized).reshape(height, width, channels)
    if as_float:
        for flag, values in (("--mean", mean), ("--std", std)):
            if len(values) not in (0, 1, channels):
                raise UsageError(f"{flag} has {len(values)} values, but the image has {channels} channels.")
        pixels = (pixels / 255 - np.array(mean or [0])) / np.array(std or [1])
    elif mean or std:
        raise UsageError(f"--mean and --std need a float input, but '{spec.name}' is {spec.dtype}. Add -q.")
    elif spec.dtype == "int8":
        pixels = pixels.astype(np.int16) - 128
    arranged = pixels.transpose(order)
    return dtypes.widened(np.broadcast_to(arranged[0] if len(shape) == 2 else arranged, shape).copy())


def _as_bytes(grey: np.ndarray) -> np.ndarray:
    """16 bits have a known range. For wider types it is the smallest usual one that holds the values, or their own."""
    values = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0)
    if grey.dtype.itemsize == 2:
        return (grey >> 8).astype(np.uint8)
    low, high = values.min(), values.max()
    if low >= 0 and high <= 255:
        low, high = 0, 1 if high <= 1 else 255
    return np.rint((values - low) * 255 / (high - low or 1)).astype(np.uint8)
