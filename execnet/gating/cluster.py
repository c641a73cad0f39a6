"""A gate's cases on an existing Dask cluster. Each idle machine gets one, and Dask runs a lost worker's case again."""

import hashlib
import logging
import os
import pickle
import shutil
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.case import Case
from ..graph.config import files_beside
from ..measuring import option_files
from ..measuring.subject import Subject
from ..process import interpreter
from ..process.launcher import Launcher
from ..results.result import CaseResult
from ..runtimes import open_model
from ..support import files, progress, system
from ..support.errors import ExecnetError, ModelError, UsageError, missing_extra, reason
from ..version import __version__
from .isolation import failed, import_for_cases, run_isolated

_PATIENCE_SECONDS = 30
_PIECE_BYTES = 64 * 2**20


def run_on_cluster(cases: Sequence[Case], address: str, timeout: float) -> Iterator[CaseResult]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("--cluster", "cluster", "distributed") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot reach a Dask scheduler at {address}: {reason(error)}. Check the address.") from None
    with client:
        yield from _dispatched(client, cases, timeout)


def _dispatched(client: Any, cases: Sequence[Case], timeout: float) -> Iterator[CaseResult]:
    """Cases wait here. A worker would start one for each of its threads, and then no other machine could take them."""
    waiting, finished = deque(cases), threading.Event()
    running: dict[str, tuple[Case, Any]] = {}
    while waiting or running:
        left = len(waiting) + len(running)
        progress.report(f"{left} cases on the cluster", 1 - left / len(cases))
        machines = _machines(client)
        for host, workers in machines.items():
            while waiting and host not in running:
                case = waiting.popleft()
                try:
                    future = _submit(client, case, timeout, workers)
                except ExecnetError as error:
                    yield failed(case.name, error)
                else:
                    future.add_done_callback(lambda _: finished.set())
                    running[host] = case, future
        finished.wait(1 if running else 0)
        finished.clear()
        for host in [host for host, (_, future) in running.items() if future.done()]:
            yield _outcome(*running.pop(host))
        if not machines and (waiting or running) and not _has_workers(client):
            cause = ModelError("The cluster has no worker to run it. Start one with: dask worker ADDRESS")
            yield from (failed(case.name, cause) for case in (*(case for case, _ in running.values()), *waiting))
            return


def _machines(client: Any) -> dict[str, list[str]]:
    """The addresses of each host's workers."""
    try:
        addresses = list(client.nthreads())
    except Exception:  # the scheduler is gone
        return {}
    machines: dict[str, list[str]] = {}
    for address in addresses:
        machines.setdefault(address.rpartition(":")[0], []).append(address)
    return machines


def _has_workers(client: Any) -> bool:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except Exception:
        return False
    return True


def _outcome(case: Case, future: Any) -> CaseResult:
    try:
        result: CaseResult = future.result()
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        return failed(
            case.name, ModelError(f"The cluster could not run it ({cause}). Every node needs execnet {__version__}.")
        )
    return result


def _submit(client: Any, case: Case, timeout: float, workers: list[str]) -> Any:
    place = {"workers": workers, "allow_other_workers": True}  # others only if these are lost
    paths: set[Path] = set()
    steps = [
        replace(step, sides=tuple(_portable(side, case.folder, paths) for side in step.sides)) for step in case.steps
    ]
    pieces: dict[str, list[Any]] = {}
    with warnings.catch_warnings(action="ignore"):  # Dask finds any model a large graph
        for path in paths:
            with path.open("rb") as file:
                # A task, not scattered data: the scheduler can then make it again when its worker is lost.
                chunks = iter(lambda: file.read(_PIECE_BYTES), b"")
                pieces[str(path)] = [
                    client.submit(bytes, each, key=f"execnet-file-{hashlib.sha256(each).hexdigest()}", **place)
                    for each in chunks
                ]
    portable = replace(case, steps=tuple(steps))
    return client.submit(
        _run_here,
        pickle.dumps(portable),
        pieces,
        __version__,
        timeout,
        key=f"execnet-case-{os.urandom(8).hex()}",
        **place,
    )


def _portable(subject: Subject, folder: Path, paths: set[Path]) -> Subject:
    """With every path relative to the gate's folder. Adds the files that it needs to `paths`."""

    def relative(path: Path) -> str:
        paths.update(Path(os.path.abspath(each)) for each in option_files.files_in(path))
        return os.path.relpath(path, folder)

    options = option_files.rewritten(subject.settings, folder, relative)
    try:
        model = [relative(path) for path in open_model(subject.source, subject.path).files]
        for path in filter(
            Path.is_file, files_beside(Path(folder, model[0])) if subject.settings.inputs.generates else ()
        ):
            relative(path)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {reason(error)}.") from None
    return replace(subject.with_options(options), path=Path(model[0]))


def _set_by_dask() -> set[str]:
    """A worker's nanny tunes malloc and the thread pools for Dask's own work, and that would change the figures."""
    import dask.config

    tables = (dask.config.get(f"distributed.nanny.{name}", None) or {} for name in ("environ", "pre-spawn-environ"))
    defaults = {"MALLOC_TRIM_THRESHOLD_", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}
    values = {name.replace("-", "_").upper(): str(value) for table in tables for name, value in table.items()}
    return {name for name in defaults if name in values and os.environ.get(name) == values[name]} | {"PYTHONHASHSEED"}


def _run_here(pickled_case: bytes, pieces: dict[str, list[bytes]], version: str, timeout: float) -> CaseResult:
    """On a worker. The case comes as bytes, since Dask would take a dataclass apart."""
    case: Case = pickle.loads(pickled_case)
    if version != __version__:
        return failed(
            case.name, ModelError(f"A worker has execnet {__version__}, not {version}. Install the same everywhere.")
        )
    lock = Path(tempfile.gettempdir(), f"execnet-{os.getuid()}.lock")
    with system.machine_lock(lock), ExitStack() as ending:
        root = files.scratch_folder()
        ending.callback(shutil.rmtree, root, ignore_errors=True)
        for name, chunks in pieces.items():
            target = Path(root, *Path(name).parts[1:])
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(chunks)
        folder = Path(root, *case.folder.parts[1:])
        folder.mkdir(parents=True, exist_ok=True)
        with interpreter.withholding(_set_by_dask()), Launcher(import_for_cases) as launcher:
            return run_isolated(replace(case, folder=folder), launcher, timeout)
