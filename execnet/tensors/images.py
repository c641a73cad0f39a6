"""Reading a picture at its full depth, resized and cropped."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import UsageError, reason
from . import suffixes

SUFFIXES = suffixes.IMAGES
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
BILINEAR = 2
Size = tuple[int, int]
"""The height and the width."""

_ORIENTATION, _BITS, _PLANAR = 274, 258, 284
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}


class UnreadableImage(UsageError):
    """The fault is this file's, and not the options'."""


class Header(NamedTuple):
    size: Size
    white: int | None
    """The largest value of a pixel. None for floats and 32-bit integers, which have no set range."""


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(path) as opened:
            yield opened
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImage(f"Cannot read the image {path}: {reason(error)}.") from None


def _orientation(opened: Any) -> int:
    from PIL import Image

    # Pillow turns a TIFF itself, and a PNG's own getexif would decode all the pixels.
    return 1 if opened.format == "TIFF" else Image.Image.getexif(opened).get(_ORIENTATION, 1)


def _upright(opened: Any) -> Any:
    from PIL import ImageOps

    return opened if _orientation(opened) == 1 else ImageOps.exif_transpose(opened)


def _raw_mode(opened: Any) -> str:
    arguments = opened.tile[0].args if opened.format in ("PNG", "TIFF") and opened.tile else ""
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _white(opened: Any) -> int | None:
    if opened.mode == "F" or (opened.mode == "I" and opened.format != "PPM"):
        return None
    return 65535 if opened.mode.startswith("I") or _raw_mode(opened).partition(";")[2] in _OTHER_BYTE else 255


def read_header(path: Path) -> Header:
    with _opened(path) as opened:
        width, height = opened.size
        return Header((width, height) if _orientation(opened) in (5, 6, 7, 8) else (height, width), _white(opened))


def read_image(path: Path, channels: int, resized: Size, cropped: Size, resample: int) -> np.ndarray:
    """As [height, width, channels], on the file's own scale. The crop is central, and pads with black."""
    from PIL import Image

    top, left = ((whole - part) // 2 for whole, part in zip(resized, cropped, strict=True))
    with _opened(path) as opened:
        tags = getattr(opened, "tag_v2", {})
        if tags.get(_PLANAR) == 2 and tags.get(_BITS, ())[:2] == (16, 16):  # Pillow misreads these
            raise ValueError("its 16-bit colours lie in separate planes. Save it as a PNG")
        if (white := _white(opened)) == 255:
            image = _upright(opened)
            if image.has_transparency_data and channels < 4:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            planes = [image.convert(MODES[channels])]
        else:  # Pillow resizes deep pixels only as floats, a channel at a time
            deep = _in_channels(_deep_pixels(path, opened), channels, white or 1)
            planes = [Image.fromarray(np.ascontiguousarray(deep[..., at])) for at in range(channels)]
        box = (left, top, left + cropped[1], top + cropped[0])
        pixels = np.dstack([np.asarray(each.resize(resized[::-1], resample).crop(box)) for each in planes])
    return pixels.clip(0, white) if white == 65535 else pixels


def _deep_pixels(path: Path, opened: Any) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. Decoding it again in the other byte order gives the low one."""
    bands, _, order = _raw_mode(opened).partition(";")
    high = np.atleast_3d(np.asarray(_upright(opened), np.float32))
    if high.shape[2] == 1:
        return high
    other = "RGBA" if bands == "LA" else f"{bands};{_OTHER_BYTE[order]}"
    with _opened(path) as again:
        again.tile = [
            tile._replace(args=other if isinstance(tile.args, str) else (other, *tile.args[1:])) for tile in again.tile
        ]
        low = np.asarray(_upright(again), np.float32)
    return high * 256 + (low[..., [1, 1, 1, 3]] if bands == "LA" else low)


def _in_channels(pixels: np.ndarray, channels: int, white: int) -> np.ndarray:
    colour = pixels[..., :3]
    alpha = pixels[..., 3:] if pixels.shape[2] == 4 else np.full_like(pixels[..., :1], white)
    if channels < 4 and pixels.shape[2] == 4:
        colour = colour * (alpha / white) + (white - alpha)
    if channels == 1:
        return colour @ _LUMA if colour.shape[2] == 3 else colour
    return np.dstack([np.broadcast_to(colour, (*colour.shape[:2], 3)), alpha])[..., :channels]
