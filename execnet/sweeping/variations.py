"""What a sweep varies: from --vary to one Subject a case."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..graph.roles import role_of
from ..graph.sizes import free_dims
from ..measuring.concurrency import usable_cpus
from ..measuring.subject import Subject
from ..runtimes import for_file
from ..settings import SWEEP_KEYS, Settings, declaration, is_option
from ..support.errors import UsageError, suggestion

MAX_CASES = 256
_ALLOCATOR_SETTINGS: tuple[dict[str, object], ...] = (
    {},
    {"memory-pattern": "false"},
    {"arena-shrink": "true"},
    {"arena-extend": "same-as-requested"},
    {"allocator": "system"},
)
Variations = Mapping[str, Sequence[object]]


def parse_variations(texts: Sequence[str]) -> dict[str, list[object]]:
    variations: dict[str, list[object]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        # A value with commas of its own, such as a provider list, is set off by semicolons.
        words = [word.strip() for word in values.split(";" if ";" in values else ",") if word.strip()]
        if not key or not words or key in variations:
            raise UsageError(f"--vary takes each key once, with its values, as in threads=1,2,4; got '{text[:80]}'.")
        variations[key.strip()] = list(words)
    return variations


def choices_of(subject: Subject, variations: Variations, goal: str) -> list[dict[str, object]]:
    """Each case, as the keys and values that the user wrote."""
    if not variations:
        allocators = _allocator_settings(subject) if goal == "memory" else []
        return allocators if len(allocators) > 1 else _useful_thread_counts(subject.settings)
    if (count := math.prod(map(len, variations.values()))) > MAX_CASES:
        raise UsageError(f"That makes {count:,} cases, and the limit is {MAX_CASES}. Vary fewer values.")
    for key, values in variations.items():
        if len(set(map(str, values))) < len(values) or not values:
            raise UsageError(f"--vary {key} needs values, each of them once.")
    return [dict(zip(variations, values, strict=True)) for values in itertools.product(*variations.values())]


def _allocator_settings(subject: Subject) -> list[dict[str, object]]:
    """Those that the runtime has, and that the user's own options leave open."""
    if ".onnx" not in for_file(subject.path).suffixes:
        return []
    memory, given = subject.settings.memory, set(subject.settings.given)
    if memory.shares_arena or memory.arena_shrink:
        given.add("allocator")
    if memory.allocator != "arena":
        given |= {"arena-shrink", "arena-extend"}
    if memory.shared_arena is False:
        given.add("arena-extend")
    return [dict(case) for case in _ALLOCATOR_SETTINGS if not given & case.keys()]


def _useful_thread_counts(settings: Settings) -> list[dict[str, object]]:
    cpus = usable_cpus(settings)
    counts = sorted({2**power for power in range(cpus.bit_length())} | {cpus})
    threads, workers = settings.threads.number_of_threads, settings.load.thread_pool_size
    fixed_load = workers or settings.load.mode or settings.load.concurrent or settings.load.simultaneous_iterations
    cases: list[dict[str, object]] = [
        ({} if threads else {"threads": each}) | ({"workers": pool} if pool > 1 and not fixed_load else {})
        for pool in ([workers or 1] if fixed_load else counts)
        for each in ([threads] if threads else counts)
        if pool * each <= max(cpus, pool, each) and (pool == 1 or fixed_load or threads or 2 * pool * each > cpus)
    ]
    if len(cases) < 2:
        raise UsageError(
            f"With {cpus} usable CPU(s) and these options, there are no thread counts to explore. Add --vary."
        )
    return cases


class Varier:
    def __init__(self, subject: Subject, keys: Sequence[str]) -> None:
        self._subject = subject
        self.batch: str | None = None
        """The dimension that is varied and counts the items of a batch."""
        self._dims = {key: self._dimension(key) for key in keys if not is_option(key)}
        for key in keys:
            if key not in self._dims and declaration(key).key not in SWEEP_KEYS - {"require", "tolerance", "budget"}:
                raise UsageError(f"'{key}' cannot be varied: it is no setting of one case.")

    @property
    def dimensions(self) -> list[str]:
        return list(self._dims.values())

    def _dimension(self, key: str) -> str:
        model = self._subject.open()
        specs = model.graph.inputs if model.graph else []
        dims = free_dims(specs, {spec.name: role_of(spec, model.flow) for spec in specs}, model.flow)
        named = {name: dim.kind for name, dim in dims.items() if isinstance(name, str)}
        name = key.removeprefix("dim.").removeprefix("dim:")
        if name == "batch" and name not in named:
            name = next((each for each, kind in named.items() if kind == "batch"), name)
        if named.get(name) == "batch":
            self.batch = name
        if name in named or model.graph is None:
            return name
        known = [*named, *sorted(SWEEP_KEYS), "threads", "workers", "provider"]
        raise UsageError(
            f"--vary: '{key}' is neither an option nor a free dimension of the model. {suggestion(name, known)}"
        )

    def subject(self, name: str, choice: Mapping[str, object]) -> Subject:
        """Raises for a bad value, which is the user's slip. A combination that cannot work is only a failed row."""
        options = {declaration(key).key: value for key, value in choice.items() if key not in self._dims}
        if sizes := [f"{self._dims[key]}={value}" for key, value in choice.items() if key in self._dims]:
            others = [dim for dim in self._subject.settings.inputs.dim if dim.name not in self.dimensions]
            options["dim"] = [*others, *sizes]
        return replace(self._subject.with_options(options), name=name)
