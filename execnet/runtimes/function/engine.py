"""Loading the user's callable and timing it. Only the call and the wait for its device are on the clock."""

import sys
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ...graph.structure import Graph
from ...support import clock
from ...support.errors import ModelError, UsageError
from ...tensors import dtypes
from ...tensors.spec import Spec, Values, show_shape
from ..bound import BoundMemory, BoundNetwork
from ..interface import Environment, Loading
from . import printing
from .arguments import Way, parameters_of, way_to_call_keras, ways_to_call
from .frameworks import Framework, library_of, named_outputs
from .source import Source

_WRAP_IT = "To arrange them yourself, return a function that takes them by name and calls your model."
_NAMED_LIBRARIES = {"torch": "PyTorch", "keras": "Keras", "tensorflow": "TensorFlow", "jax": "JAX"}


class _Loaded:
    """What the function has returned."""

    def __init__(self, source: Source, threads: int, undoing: ExitStack) -> None:
        self.source, function = source, source.function(threads)
        if hasattr(function, "forward") and not isinstance(function, type):
            raise UsageError(f"{source} is the model itself. Name a function that returns it.")
        with source.blamed():
            began = clock.now_ns()
            self.model = function()
            self.load_ms = clock.seconds_since(began) * 1e3
            if not callable(self.model):
                kind = "nothing" if self.model is None else f"a {type(self.model).__name__}"
                raise UsageError(f"{source} returns {kind}. It must return a callable, such as a torch.nn.Module.")
            self.framework = Framework(self.model)
            self.framework.limit_threads(threads, undoing)
        self._call = self.model.predict_on_batch if self.framework.is_keras else self.model
        self._jax: Any = sys.modules.get("jax")

    def ways(self, names: list[str]) -> list[Way]:
        if self.framework.is_keras:
            return [way_to_call_keras(self.model, names)]
        kinds = [True, False] if self.framework.modules else [False, True] if self.framework.torch else [False]
        return [way._replace(as_tensors=kind) for kind in kinds for way in ways_to_call(self.model, names)]

    def call(self, way: Way, values: Values) -> tuple[int, int, Any]:
        framework, call, now, jax = self.framework, self._call, clock.now_ns, self._jax
        wait = framework.wait
        try:
            given = {name: framework.given(value, as_tensor=way.as_tensors) for name, value in values.items()}
            positional, keywords = way.arguments(given)
            with framework.inference_mode():
                wait()
                start = now()
                returned = call(*positional, **keywords)
                if jax:
                    jax.block_until_ready(returned)
                wait()
                return start, now(), returned
        except (Exception, SystemExit) as error:
            raise self.source.explained(error) from None

    @property
    def libraries(self) -> list[str]:
        """Another side's function may have had more imported."""
        own = library_of(self.model) | ({"torch"} if self.framework.modules else set())
        return [name for name in _NAMED_LIBRARIES if name in sys.modules and (name in own or self.source.imports(name))]


def trial(source: Source, what: Loading, environment: Environment) -> Graph:
    """The one load and call whose prints are shown."""
    workload = what.workload
    inputs = {spec.name: workload.sets[workload.first_set][spec.name] for spec in workload.inputs}
    with closing(FunctionNetwork(source, what, environment, shown=True)) as network, printing.printing(shown=True):
        loaded, network.tried_since_ns = network.loaded[0], clock.now_ns()
        way, returned = _first_that_works(loaded, inputs)
        with source.blamed():
            outputs = named_outputs(returned)
    if not outputs:
        raise ModelError(f"The model of {source} returns no tensor. Make it return one, or a tuple or a dictionary.")
    found = Graph(outputs=[Spec(name, dtypes.name_of(each), (None,) * each.ndim) for name, each in outputs.items()])
    found.traits.add(way.trait)
    renamed = [f"'{name}' as '{parameter}'" for name, parameter in way.keywords.items() if name != parameter]
    if len(renamed) > 1 or (renamed and len(inputs) > 1 and way.form == "positions"):
        found.notices.add("paired-by-order", f"By their order, {source} gets {', '.join(renamed)}. {_WRAP_IT}")
    if "jax" in loaded.libraries:
        text = "JAX uses every CPU, whatever the number of threads. To hold both sides to N of them, give --cpus N."
        found.notices.add("threads-not-limited", text)
    return found


def _first_that_works(loaded: _Loaded, inputs: Values) -> tuple[Way, Any]:
    """A plain function does not say whether it takes arrays or tensors. The likeliest way's error is the one shown."""
    errors = []
    for way in loaded.ways(list(inputs)):
        try:
            return way, loaded.call(way, inputs)[2]
        except ModelError as error:
            errors.append(error)
    given = ", ".join(
        f"{name} {dtypes.name_of(each)}{show_shape(each.shape)}" if isinstance(each, np.ndarray) else name
        for name, each in inputs.items()
    )
    takes = ", ".join(parameters_of(loaded.model)) or "nothing"
    if not errors:
        raise ModelError(f"The model of {loaded.source} takes {takes}, but the inputs are {given}. {_WRAP_IT}")
    raise type(errors[0])(f"The model of {loaded.source} failed on {given}. {errors[0]}")


class FunctionNetwork(BoundNetwork):
    engine = "python"

    def __init__(self, source: Source, what: Loading, environment: Environment, *, shown: bool = False) -> None:
        """Only now does it show what the model runs on, so this completes the `environment`."""
        super().__init__(what.workload)
        self._undoing, self.tried_since_ns = ExitStack(), 0
        self.loaded: list[_Loaded] = []
        try:
            with printing.printing(shown=shown):
                for _ in range(what.workers if what.settings.threads.session_per_worker else 1):
                    self.loaded.append(_Loaded(source, what.threads.count, self._undoing))
        except BaseException:
            self.close()
            raise
        self._undoing.enter_context(printing.intercepting())
        first = self.loaded[0]
        self.load_ms = sum(each.load_ms for each in self.loaded)
        environment.providers = [_NAMED_LIBRARIES[name] for name in first.libraries] or ["Python"]
        environment.versions |= {name: str(sys.modules[name].__version__) for name in first.libraries}
        environment.devices = first.framework.devices
        environment.is_cpu_only = not environment.devices

    def _new_memory(self, worker: int) -> BoundMemory[Any]:
        return _Memory(self, self.loaded[worker % len(self.loaded)])

    def longest_running_ns(self) -> int:
        """A time-out holds for the trial too."""
        return clock.now_ns() - self.tried_since_ns if self.tried_since_ns else super().longest_running_ns()

    def cancel(self) -> None:
        """A call cannot be stopped. A time-out ends its process instead."""

    def close(self) -> None:
        super().close()
        self.loaded.clear()
        self._undoing.close()


class _Memory(BoundMemory[Values]):
    def __init__(self, network: FunctionNetwork, loaded: _Loaded) -> None:
        super().__init__(network.id, network.workload)
        self._loaded, self._names = loaded, [spec.name for spec in network.workload.inputs]
        self._way = next(way for way in loaded.ways(self._names) if way.trait in network.workload.traits)
        self._returned: Any = None

    def _bind(self, values: Values) -> Values:
        return {name: values[name] for name in self._names}

    def _run(self, values: Values) -> tuple[int, int]:
        self._returned = None  # freed before the clock starts
        try:
            self._since = clock.now_ns()
            with printing.silenced():
                start, end, self._returned = self._loaded.call(self._way, values)
            return start, end
        finally:
            self._since = 0

    def _read(self, _values: Values) -> Values:
        source = self._loaded.source
        with source.blamed():
            outputs = named_outputs(self._returned)
        if gone := [spec.name for spec in self._workload.outputs if spec.name not in outputs]:
            raise ModelError(f"The model of {source} returns '{gone[0]}' only for some inputs. Make it always do so.")
        return {spec.name: outputs[spec.name] for spec in self._workload.outputs}

    def close(self) -> None:
        super().close()
        del self._loaded, self._returned
