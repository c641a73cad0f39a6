"""What a model's files say about preparing an image for it."""

import math
import re
from collections import defaultdict
from typing import Any

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from ..support.errors import ExecnetError, UsageError
from ..tensors.images import BILINEAR, Size
from . import quantization
from .config import PREPROCESSOR, Config
from .flow import Flow
from .structure import Quantization

# Settings that are applied here, or that do not change the pixels of a single image.
_KNOWN = re.compile(r"do_(resize|center_crop|rescale|normalize|flip_channel.*|convert_(rgb|annotations)|reduce_.*)")
_OTHER_SIZING = ("keep_aspect_ratio", "size_divisor", "pad_size", "min_pixels", "max_pixels", "image_grid_pinpoints")
_OTHER_SCALING = ("rescale_offset", "include_top", "do_color_quantize")
_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}
_LARGEST_SIDE, _LARGEST_STRIDE = 2**16, 128


class Preprocessor(Struct, frozen=True):
    source: str = ""
    size: Size | None = None
    shortest: int | None = None
    longest: int | None = None
    crop: Size | None = None
    resample: int = BILINEAR
    is_bgr: bool = False
    white: float = 1
    """What the brightest pixel is scaled to, before the mean and the deviation are applied."""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    other_sizing: tuple[str, ...] = ()
    other_scaling: tuple[str, ...] = ()
    """These two name the settings that cannot be applied."""

    def with_metadata(self, mean: tuple[float, ...], std: tuple[float, ...]) -> "Preprocessor":
        if 0 in std:
            raise UsageError("The model's metadata gives a deviation of 0 for its images. Write the metadata again.")
        source = " and ".join(filter(None, (self.source, "the model's metadata")))
        return replace(self, source=source, white=255, mean=mean, std=std, other_scaling=())

    def for_a_mask(self) -> "Preprocessor":
        return replace(self, white=1, mean=(), std=(), other_scaling=())

    def resized(self, own: Size) -> Size:
        short, long = sorted(own)
        if self.shortest and not (self.longest and long * self.shortest / short > self.longest):
            short, long = self.shortest, long * self.shortest // short
        elif self.longest:
            short, long = max(1, round(short * self.longest / long)), self.longest
        return self.size or ((short, long) if own[0] <= own[1] else (long, short))


def read_preprocessor(config: Config) -> Preprocessor:
    if config.unreadable:
        raise UsageError(f"{config.unreadable} It says how to prepare images, so mend it or remove it.")
    if not config.preparing:
        return Preprocessor(white=255 if _twin_counts_pixels(config) else 1)
    name, file = next(iter(config.preparing.items()))
    try:
        translate = _of_transformers if name == PREPROCESSOR else _of_timm
        read = convert(translate(name, {key: each for key, each in file.items() if each is not None}), Preprocessor)
        sides = [*(read.size or ()), *(read.crop or ()), *filter(None, (read.shortest, read.longest))]
        if not all(0 < side <= _LARGEST_SIDE for side in sides) or 0 in (read.white, *read.std):
            raise ValueError("a size, a factor or a deviation is out of range")
        if read.resample not in range(6):
            raise ValueError("resample is not one of 0 to 5")
    except (ValidationError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise UsageError(f"Cannot prepare images as the model's {name} says ({error}). Mend that file.") from None
    return read


def counts_pixels(scaling: Quantization | None) -> bool:
    """Steps this coarse cannot hold 0..1, so the real numbers are the pixels themselves."""
    return scaling is not None and bool((scaling.scale >= 0.5).all())


def _twin_counts_pixels(config: Config) -> bool:
    try:
        twin = config.open_twin() if config.open_twin else None
    except ExecnetError:  # its own load says so
        return False
    if not (twin and twin.graph):
        return False
    specs = [spec for spec in twin.graph.inputs if len(spec.shape or ()) > 2 and "int" in spec.dtype]
    return any(counts_pixels(quantization.of_input(twin.flow, spec.name)) for spec in specs)


def _pair(size: Any) -> Any:
    if isinstance(size, dict):
        return (size["height"], size["width"]) if "height" in size else (size["shortest_edge"],) * 2
    return size if isinstance(size, list) else (size, size)


def _of_transformers(name: str, file: dict[str, Any]) -> dict[str, Any]:
    kind = file.get("image_processor_type", file.get("feature_extractor_type", ""))
    scaling = [key for key in _OTHER_SCALING if file.get(key)]
    sizing = [key for key in file if key in _OTHER_SIZING or (key.startswith("do_") and not _KNOWN.fullmatch(key))]
    # DETR pads only to the largest image of a batch.
    sizing = [key for key in sizing if file[key] and key not in scaling and not (key == "do_pad" and "Detr" in kind)]
    sizing += ["ensure_multiple_of"] * (file.get("ensure_multiple_of", 1) > 1)
    sizing += [f"the resizing of {kind}"] * kind.startswith(("Levit", "Yolos"))
    found: dict[str, Any] = {"source": name, "resample": file.get("resample", BILINEAR)}
    if file.get("do_center_crop", "crop_size" in file):
        found["crop"] = _pair(file["crop_size"])
    if file.get("do_resize", True) and (size := file.get("size")):
        # In older files, one number is the shorter side for some processors, and both sides for the others.
        keeps_ratio = "crop" in found or "crop_pct" in file or "max_size" in file
        if isinstance(size, int) and keeps_ratio and not kind.startswith(("DeiT", "Beit")):
            size = {"shortest_edge": size, "longest_edge": file.get("max_size")}
        if not isinstance(size, dict) or "height" in size:
            found["size"] = _pair(size)
            sizing += ["crop_pct"] * ("crop_pct" in file)
        elif size.keys() - {"shortest_edge", "longest_edge"}:
            sizing.append("size")
        elif "crop_pct" not in file:
            found |= {"shortest": size.get("shortest_edge"), "longest": size.get("longest_edge")}
        elif size["shortest_edge"] >= 384 and "crop" not in found:  # as ConvNeXt was trained
            found["size"] = _pair(size)
        else:
            found = {"crop": _pair(size), **found, "shortest": int(size["shortest_edge"] / file["crop_pct"])}
    found["white"] = round(255 * file.get("rescale_factor", 1 / 255), 9) if file.get("do_rescale", True) else 255
    if file.get("do_normalize", "image_mean" in file):
        for key in ("mean", "std"):
            values = file.get(f"image_{key}", [])
            found[key] = values if isinstance(values, list) else [values]
        scaling += ["do_normalize without image_mean and image_std"] * (not (found["mean"] and found["std"]))
    is_bgr = file.get("do_flip_channel_order", file.get("do_flip_channels", False))
    return found | {"is_bgr": is_bgr, "other_sizing": sizing, "other_scaling": scaling}


def _of_timm(name: str, file: dict[str, Any]) -> dict[str, Any]:
    crop, mode = file["input_size"][1:], file.get("crop_mode", "center")
    size = [math.floor(side / file.get("crop_pct", 0.875)) for side in crop]
    return {
        **({"shortest": size[0]} if mode == "center" and size[0] == size[1] else {"size": size}),
        "source": name,
        "crop": crop,
        "resample": _FILTERS[file.get("interpolation", "bicubic")],
        "mean": file.get("mean", ()),
        "std": file.get("std", ()),
        "other_sizing": ["crop_mode"] * (mode == "border" or (mode == "center" and size[0] != size[1])),
    }


def side_multiple(flow: Flow | None) -> int:
    """A model that shrinks its features and enlarges them by a set factor needs sides that divide evenly."""
    if flow is None:
        return 1
    strides: dict[str, float] = defaultdict(float, {spec.name: 1 for spec in flow.graph.inputs})
    multiple = 1.0
    for node in flow.graph.nodes:
        stride = 0 if node.op == "Shape" else max((strides[name] for name in node.inputs), default=0)
        factor: float = max(node.attributes.get("strides") or [1])
        if node.op in ("Resize", "Upsample"):
            scales = flow.values(node, min(2, len(node.inputs) - 1))
            factor = 1 / max(1, float(scales.max())) if scales is not None and scales.size else 1
        elif node.op == "ConvTranspose":
            factor = 1 / max(1, factor)
        if factor < 1:
            multiple = max(multiple, stride)
        strides.update(dict.fromkeys(filter(None, node.outputs), stride * factor))
    return round(min(multiple, _LARGEST_STRIDE))
