"""What execnet's options mean for LiteRT."""

from dataclasses import dataclass
from pathlib import Path

from ...settings import RUNTIME_KEYS, Settings
from ...support.errors import UsageError

XNNPACK, BUILT_IN, REFERENCE = "XNNPACK", "built-in kernels", "reference kernels"
_MEANINGFUL = {
    *("number-of-threads", "pin-workers", "cpus", "session-per-worker", "mimalloc-path", "engine", "log-severity"),
    *("timeout", "python", "signature", "compute", "provider-option", "dynamic-backends-path", "no-fallback"),
    "litert",
}


@dataclass(frozen=True)
class Kernels:
    """Who runs the nodes, in order: an external delegate, XNNPACK, and LiteRT's own kernels for the rest."""

    delegate: Path | None
    delegate_options: dict[str, str]
    has_xnnpack: bool
    own: str

    @property
    def names(self) -> list[str]:
        names = [self.delegate.name] if self.delegate else []
        return [*names, XNNPACK, self.own] if self.has_xnnpack else [*names, self.own]

    @property
    def resolver(self) -> str:
        if self.own == REFERENCE:
            return "BUILTIN_REF"
        return "AUTO" if self.has_xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def kernels_of(settings: Settings) -> Kernels:
    """Refuses any option that LiteRT would ignore."""
    for key, value in settings.changed().items():
        if key in RUNTIME_KEYS - _MEANINGFUL and (key, value) != ("allocator", "mimalloc"):
            raise UsageError(
                f"--{key} means nothing for a .tflite model. Leave it out. In a comparison, give it to the ONNX side "
                "alone, with --baseline or --candidate."
            )
    providers = settings.providers
    words = [word.lower() for word in providers.compute]
    if words not in ([], ["xnnpack"], ["xnnpack", "cpu"], ["cpu"], ["reference"]):
        raise UsageError("For a .tflite model, -c is xnnpack, cpu or reference. Give any other delegate with -b LIB.")
    if len(providers.dynamic_backends_path) > 1:
        raise UsageError("A .tflite model takes one external delegate. Give -b once.")
    delegate = next(map(Path, providers.dynamic_backends_path), None)
    if delegate and not delegate.is_file():
        raise UsageError(f"-b: {delegate} is not a file. Give the delegate's shared library.")
    if providers.provider_option and not delegate:
        raise UsageError("For a .tflite model, --provider-option goes to an external delegate. Give one with -b LIB.")
    options = dict(each.text.split("=", 1) for each in providers.provider_option)  # a delegate's keys may hold colons
    return Kernels(delegate, options, words[:1] in ([], ["xnnpack"]), REFERENCE if words == ["reference"] else BUILT_IN)
