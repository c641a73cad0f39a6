"""What makes a measurement of PyTorch, Keras, JAX and NumPy fair. None is imported: the user's code has done that."""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...support.errors import UsageError
from ...tensors import dtypes
from ...tensors.spec import Value, Values

_DEEPEST, _MOST_PARTS = 5, 1000


def library_of(value: object) -> set[str]:
    """The packages that its class and its bases come from."""
    return {str(kind.__module__).partition(".")[0] for kind in type(value).__mro__}


def _parts(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        named += [getattr(each, "__dict__", {}).get(name) for each in named for name in value.__code__.co_names]
        return [*cells, *(value.__defaults__ or ()), *named]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value)[:_MOST_PARTS]
    if isinstance(value, type | ModuleType):
        return []
    return [*getattr(value, "__dict__", {}).values(), type(value).__dict__.get("__call__")]


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:
        return False


def _modules_in(model: object, kind: type) -> list[Any]:
    """The model itself, or those that a wrapper such as `lambda x: net(x).logits` holds."""
    found: list[Any] = []
    seen, level = {id(model): model}, [model]
    for _ in range(_DEEPEST):
        found += [each for each in level if isinstance(each, kind)]
        parts = {id(part): part for each in level if not isinstance(each, kind) for part in _parts(each)}
        level = [part for key, part in parts.items() if key not in seen]
        seen |= parts
    return found


class Framework:
    """The libraries under one loaded callable."""

    def __init__(self, model: Any) -> None:
        self.torch: Any = sys.modules.get("torch")
        self.is_keras = hasattr(model, "predict_on_batch")
        self.modules = _modules_in(model, self.torch.nn.Module) if self.torch and not self.is_keras else []
        for module in self.modules:
            try:
                module.eval()
            except NotImplementedError:  # torch.export has fixed the mode
                continue
        weights = [each for module in self.modules for each in module.parameters()]
        placed = weights or [each for module in self.modules for each in module.buffers()]
        self._device = placed[0].device if placed else None
        floats = {each.dtype for each in weights if each.is_floating_point()}
        self._float_type = floats.pop() if len(floats) == 1 else None
        self.wait = self._waiting()

    def _waiting(self) -> Callable[[], object]:
        """A call returns as soon as the device's work is queued."""
        if self._device is not None and self._device.type != "cpu":
            device = getattr(self.torch, self._device.type)
            return device.synchronize if self._device.type == "mps" else lambda: device.synchronize(self._device)
        if self.torch and not self.modules and self.torch.cuda.is_initialized():
            return self.torch.cuda.synchronize
        return lambda: None

    @property
    def devices(self) -> list[str]:
        if self._device is not None:
            is_cuda = self._device.type == "cuda"
            name = self.torch.cuda.get_device_name(self._device) if is_cuda else str(self._device)
            return [] if self._device.type == "cpu" else [name]
        return [self.torch.cuda.get_device_name()] if self.torch and self.torch.cuda.is_initialized() else []

    def limit_threads(self, count: int, undoing: ExitStack) -> None:
        if not self.modules:  # its time may go into NumPy's or SciPy's own pools
            try:
                from threadpoolctl import threadpool_limits
            except ImportError:
                cure = f"{sys.executable} -m pip install threadpoolctl"
                raise UsageError(
                    f"{sys.executable} lacks threadpoolctl, which sets NumPy's threads. Run: {cure}"
                ) from None
            undoing.enter_context(threadpool_limits(count))
        if self.torch:
            undoing.callback(self.torch.set_num_threads, self.torch.get_num_threads())
            self.torch.set_num_threads(count)

    def inference_mode(self) -> AbstractContextManager[object]:
        """It holds for one thread, so each call enters it."""
        return self.torch.inference_mode() if self.torch else nullcontext()

    def given(self, value: Value, *, as_tensor: bool) -> Any:
        """A copy, since the callable may change it."""
        if isinstance(value, list):
            return [self.given(each, as_tensor=as_tensor) for each in value]
        if not isinstance(value, np.ndarray):
            return value
        if not as_tensor or value.dtype == object:
            return value.copy()
        tensor = self.torch.from_numpy(dtypes.widened(value).copy())
        if self._float_type is not None and tensor.is_floating_point():
            tensor = tensor.to(self._float_type)
        return tensor if self._device is None else tensor.to(self._device)


def named_outputs(returned: object) -> Values:
    """Copies of all the tensors in it, in the order in which an exporter flattens them."""
    return {name or "output": array for name, array in _leaves(returned, "")}


def _leaves(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if hasattr(value, "to_legacy_cache"):
        value = value.to_legacy_cache()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "__dataclass_fields__") and not isinstance(value, Mapping):
        value = {key: getattr(value, key) for key in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _leaves(each, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple) and not (value and isinstance(value, list) and all(map(np.isscalar, value))):
        for place, each in enumerate(value):
            yield from _leaves(each, f"{name}.{place}" if name else f"output_{place}")
    elif hasattr(value, "detach"):
        tensor = value.detach().cpu()
        is_exotic = dtypes.is_exotic(str(tensor.dtype).removeprefix("torch."))
        yield name, np.array((tensor.float() if is_exotic else tensor).numpy())
    elif hasattr(value, "__array__") or isinstance(value, int | float | str | list):
        array = np.array(np.asarray(value))
        yield name, array.astype(object) if array.dtype.kind == "U" else array
