"""Fitting an image to an input: its size, its layout and the scale of its values."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ..graph.config import Config
from ..graph.preprocessor import Preprocessor, counts_pixels, read_preprocessor
from ..graph.sizes import DimKey, FreeDim, key_of
from ..graph.structure import Quantization
from ..settings import Inputs
from ..support.errors import UsageError
from ..tensors import dtypes, images
from ..tensors.images import MODES, Size
from ..tensors.spec import Shape, Spec, show_shape
from .choices import Choices
from .prompts import CannotPrepare

_OWN_CODE = "or prepare the images yourself with --inputs FILE.py:FN"


class ImageInput(Struct):
    """How images become the values of one input."""

    spec: Spec
    sides: tuple[int, int]
    """The axes of the height and the width, counted from the end."""
    channels_axis: int | None
    steps: Preprocessor
    is_real: bool
    """False if it takes the pixels as whole numbers."""
    quantization: Quantization | None
    is_by_flags: bool
    multiple: int

    def sizes(self, path: Path, known: Mapping[DimKey, int], dims: Mapping[DimKey, FreeDim]) -> dict[DimKey, int]:
        """For the free sides that are not `known`."""
        shape = self.spec.shape or ()
        keys = [key_of(self.spec, len(shape) + axis) for axis in self.sides]
        needed: list[int | None] = []
        for axis, key in zip(self.sides, keys, strict=True):
            if isinstance(dim := shape[axis], int):
                needed.append(dim)
            else:
                is_set = dims[key].kind == "fixed" or (dims[key].is_derived and not self.steps.source)
                needed.append(known.get(key, dims[key].sizes[0] if is_set else None))
        if None not in needed:
            return {}
        try:
            natural = self.steps.crop or self.steps.size or self.steps.resized(images.read_header(path).size)
        except images.UnreadableImage:  # it fails when it is read
            natural = (self.multiple, self.multiple)
        factor = next((side / own for side, own in zip(needed, natural, strict=True) if side), 1)
        return {
            key: max(1, round(own * factor / self.multiple)) * self.multiple
            for key, side, own in zip(keys, needed, natural, strict=True)
            if side is None
        }

    def _geometry(self, own: Size, shape: Shape) -> tuple[Size, Size]:
        """What it is resized to, and then cropped to. With another final size, the crop keeps its share."""
        final = (shape[self.sides[0]], shape[self.sides[1]])
        if not (crop := self.steps.crop):
            return final, final
        factor = max(final[0] / crop[0], final[1] / crop[1])
        height, width = (max(1, round(side * factor)) for side in self.steps.resized(own))
        return (height, width), final

    def read(self, path: Path, shape: Shape) -> np.ndarray:
        channels = 1 if self.channels_axis is None else shape[self.channels_axis]
        if channels not in MODES or 0 in shape:
            raise _not_an_image(path, self.spec, shape)
        for flag, values in (("--mean", self.steps.mean), ("--std", self.steps.std)):
            if len(values) not in (0, 1, channels):
                given = flag if self.is_by_flags else f"The {flag[2:]} in {self.steps.source}"
                raise UsageError(
                    f"{given} has {len(values)} values, but the image has {channels} channels. "
                    "Give --mean and --std one value, or one for each channel."
                )
        own, white = images.read_header(path)
        pixels = images.read_image(path, channels, *self._geometry(own, shape), self.steps.resample)
        pixels = self._scaled(pixels, white, path)
        if self.steps.is_bgr and channels == 3:
            pixels = pixels[..., ::-1]
        arranged = pixels if self.channels_axis == -1 else pixels.transpose(2, 0, 1)
        array = np.broadcast_to(arranged[0] if len(shape) == 2 else arranged, shape).copy()
        return self.quantization.quantize(array, self.spec.dtype) if self.quantization else dtypes.widened(array)

    def _needs_white(self) -> bool:
        if self.is_real:
            return bool(self.steps.source) and not self.is_by_flags
        return self.spec.dtype in ("uint8", "int8")

    def _scaled(self, pixels: np.ndarray, white: int | None, path: Path) -> np.ndarray:
        if white is None and self._needs_white():
            if not -0.5 <= pixels.min() <= pixels.max() <= 1.5:  # resizing may overshoot
                cure = "Give --mean and --std for its own values" if self.is_real else "Save it with 8 or 16 bits"
                raise images.UnreadableImage(f"{path} has values outside 0..1, so its white is unknown. {cure}.")
            pixels, white = pixels.clip(0, 1), 1
        if self.is_real:
            scaled = pixels.astype(np.float64) / (white / self.steps.white if white else 1)
            return (scaled - np.array(self.steps.mean or [0])) / np.array(self.steps.std or [1])
        if white and self._needs_white():
            return np.rint(pixels * (255 / white)).astype(np.int16) - (128 if self.spec.dtype == "int8" else 0)
        return pixels if white == 255 else np.rint(pixels)

    def described(self, path: Path, shape: Shape) -> str:
        """What is done to this image."""
        try:
            own, white = images.read_header(path)
        except images.UnreadableImage:
            return "unreadable"
        (resized, final), steps = self._geometry(own, shape), self.steps
        done = [f"{own[1]}x{own[0]}"]
        done += [f"resized to {resized[1]}x{resized[0]}"] * (resized != own)
        done += [f"cropped to {final[1]}x{final[0]}"] * (final != resized)
        if not (self._needs_white() or (white and self.is_real)):
            done.append("its own values")
        elif self.is_real:
            done.append(f"scaled to 0..{steps.white:g}")
        else:
            done.append("pixels of -128..127" if self.spec.dtype == "int8" else "pixels of 0..255")
        for name, values in (("mean", steps.mean), ("std", steps.std)):
            done += [f"{name} {','.join(f'{each:g}' for each in values)}"] * bool(values)
        done += ["BGR"] * steps.is_bgr + ["quantized"] * (self.quantization is not None)
        return ", ".join(done) + (f"; from {steps.source}" if steps.source else "")


def stated_steps(config: Config) -> Preprocessor:
    try:
        return read_preprocessor(config)
    except UsageError as error:
        raise CannotPrepare(str(error)) from None


def image_input(
    path: Path,
    spec: Spec,
    steps: Preprocessor,
    options: Inputs,
    choices: Choices,
    dims: Mapping[DimKey, FreeDim],
    quantization: Quantization | None,
    multiple: int,
) -> ImageInput:
    """`path` is its first image, and `quantization` is the graph's, whether or not -q was given."""
    chosen = choices.mixes[0][0]
    usual = [
        dim if isinstance(dim, int) else dims[key_of(spec, at)].sizes[0] for at, dim in enumerate(spec.shape or ())
    ]
    shape = tuple(chosen.get(key_of(spec, at), size) for at, size in enumerate(usual))
    sides, channels_axis = _axes(path, spec, choices.shapes.get(spec.name, shape))
    is_sized = spec.name in choices.shapes or all(key_of(spec, len(shape) + axis) in chosen for axis in sides)
    if steps.other_sizing:
        if not is_sized:
            example = [{sides[0]: "H", sides[1]: "W"}.get(at, str(size)) for at, size in enumerate(shape, -len(shape))]
            flag = f"-s {shlex.quote(spec.name + '=' + 'x'.join(example))}"
            raise _cannot_apply(steps, steps.other_sizing, f"Give {flag} to resize without it")
        steps = replace(steps, crop=None)
    is_by_flags, is_float = bool(options.mean or options.std), dtypes.is_float(spec.dtype)
    # A mean in the model's files is for real numbers, which the graph then says how to quantize.
    is_stated = bool(steps.source) and not counts_pixels(quantization)
    if is_float or not (options.quantize_input or is_stated):
        quantization = None
    is_real = is_float or quantization is not None
    if is_by_flags and not is_real:
        raise UsageError(f"--mean and --std need a float input, but '{spec.name}' is {spec.dtype}. Add -q.")
    if not is_real or counts_pixels(quantization):
        steps = replace(steps, white=255, mean=(), std=())
    elif steps.other_scaling and not (options.mean and options.std):
        raise _cannot_apply(steps, steps.other_scaling, "Give --mean and --std in its place")
    if is_by_flags:
        steps = _overridden(steps, options.mean, options.std)
    return ImageInput(spec, sides, channels_axis, steps, is_real, quantization, is_by_flags, multiple)


def _axes(path: Path, spec: Spec, shape: Shape) -> tuple[tuple[int, int], int | None]:
    if len(shape) > 2 and shape[-3] in MODES and (shape[-1] not in MODES or shape[-3] == 3):
        return (-2, -1), -3
    if len(shape) > 2 and shape[-1] in MODES:
        return (-3, -2), -1
    if len(shape) in (2, 3) and min(shape[-2:]) > 1:
        return (-2, -1), None
    raise _not_an_image(path, spec, shape if shape else None)


def _not_an_image(path: Path, spec: Spec, shape: Shape | None) -> UsageError:
    cure = "" if spec.is_static else " Give its shape with -s."
    shown = show_shape(spec.shape if shape is None else shape)
    return UsageError(f"{path} is an image, but input '{spec.name}' {shown} is not shaped like one.{cure}")


def _cannot_apply(steps: Preprocessor, settings: Sequence[str], cure: str) -> UsageError:
    asked = ", ".join(settings)
    return CannotPrepare(f"{steps.source} asks for {asked}, which cannot be applied. {cure}, {_OWN_CODE}.")


def _overridden(steps: Preprocessor, mean: tuple[float, ...], std: tuple[float, ...]) -> Preprocessor:
    """A value above 1 shows that the flags are on the scale of 0 to 255."""
    largest = [max(map(abs, values), default=0) for values in (mean, std)]
    white = 255 if max(largest) > 1 else 1
    if white == 255 and any(0 < each < 1 for each in largest):
        raise UsageError("One of --mean and --std is for pixels of 0..1, and one for 0..255. Give both on one scale.")
    kept_mean, kept_std = (tuple(each * white / steps.white for each in values) for values in (steps.mean, steps.std))
    return replace(steps, white=white, mean=mean or kept_mean, std=std or kept_std)
