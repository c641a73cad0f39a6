"""The options of a `Pool`, and the loading of its model."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from ..cases import rules
from ..measuring.concurrency import concurrency
from ..measuring.loaded_model import LoadedModel
from ..measuring.subject import Subject
from ..settings import RUNTIME_KEYS, Settings
from ..support.errors import UsageError
from . import in_memory

DEFAULT_WORKERS = 2
# A pool runs in the caller's process, which it can neither replace, confine nor end.
_NEEDING_A_PROCESS = {"python", "onnxruntime", "litert", "timeout", "cpus", "mimalloc-path"}
POOL_KEYS = RUNTIME_KEYS - _NEEDING_A_PROCESS - {"save-optimized-model"} | {"output-name", "fill", "seed"}
_CALLER = 5
"""How far up the stack the line is that made the pool."""


def checked_settings(given: Settings | None, workers: int | None, options: Mapping[str, object]) -> Settings:
    settings = (given or Settings()).updated(options)
    settings.refuse_others(POOL_KEYS | {"thread-pool-size"}, "a Pool")
    if workers is not None or "thread-pool-size" not in settings.given:
        settings = settings.updated({"workers": DEFAULT_WORKERS if workers is None else workers})
    if not settings.load.thread_pool_size:
        raise UsageError("A Pool needs at least one worker. Give workers=1 or more.")
    if settings.memory.allocator == "mimalloc":
        raise UsageError("A Pool cannot change the allocator of your process. Preload mimalloc when you start Python.")
    rules.check("pool", [settings])
    return settings


@contextmanager
def loaded(source: object, settings: Settings) -> Iterator[LoadedModel]:
    with in_memory.model_paths([source]) as (path,):
        subject = Subject.of(path, settings)
        if subject.settings.inputs.generates:
            raise UsageError(f"A Pool does not generate tokens. To run single steps, name {subject.path}.")
        with closing(LoadedModel(subject)) as model:
            _load(model)
            for notice in (*model.signature.notices, *model.environment.notices, *model.notices):
                warnings.warn(notice.text, stacklevel=_CALLER)
            yield model


def _load(model: LoadedModel) -> None:
    model.workload = replace(model.workload, binds_ahead=False)
    model.prepare(concurrency(model.settings), model.settings.load.thread_pool_size)
    if model.environment.is_cpu_only:
        model.load("native" if model.picks_native(matters=True) else "python")
    else:
        model.load()  # only the Python engine sees whether the provider took the model
        if model.picks_native(matters=False):
            model.switch_to_native()
    assert model.network
    model.network.detach()
