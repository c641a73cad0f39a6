"""A first visit to a model, in a fresh process: its inputs are planned, and it is loaded and run."""

import random
import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import runtimes
from ..graph.model_file import stamps_of
from ..graph.roles import channel_axes
from ..process import child
from ..process.supervisor import within_timeout
from ..results.records import Role
from ..runtimes.interface import BORROWED
from ..support import files, progress, system
from ..support.errors import ModelError, UsageError
from ..tensors.compare import is_blank, is_broken
from ..tensors.shelf import Shelf, fetched
from ..workload.lazy import Reading
from ..workload.probes import Probe
from ..workload.prompts import CannotPrepare
from ..workload.workload import Workload
from . import sampling
from .answers import Answers, Draws, answers_of
from .concurrency import concurrency
from .loaded_model import LoadedModel
from .measurement import Measurement
from .presentation import Presenter
from .probing import Reply, own_replies, replies_to
from .record import Facts
from .sampling import Sample
from .shared_inputs import InputPairs, arranged_like, draws_for, model_on
from .subject import Subject


@dataclass
class Survey:
    """Later processes start from this, and read no graph."""

    subject: Subject
    """With the path that the runtime loads."""
    facts: Facts
    workload: Workload
    files: list[Path]
    typical_ns: float
    can_be_native: bool
    wants_native: bool
    stamps: dict[Path, tuple[int, int, int] | None]
    answers: Answers = field(default_factory=Answers)
    replies: list[Reply] = field(default_factory=list)
    sample: Sample = sampling.EVERY_SET
    input_pairs: InputPairs = field(default_factory=InputPairs)
    """If it was given another model's inputs."""
    refused_inputs: bool = False
    """It could not take another model's inputs, and has its own instead."""
    state_feeds: list[str] = field(default_factory=list)
    """--feed values for a state of a fixed size that is not fed back."""

    def require_same_files(self) -> None:
        if stamps_of(self.stamps) != self.stamps:
            raise ModelError(
                f"{self.subject.source} changed while it was being measured, so the figures may mix two versions. "
                "Run this again once the file is final."
            )

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    def model_bytes(self) -> int:
        return sum(stamp[1] for stamp in self.stamps.values() if stamp)

    @property
    def most_threads(self) -> int:
        """That may run at one moment."""
        threads = self.subject.settings.threads
        branches = threads.inter_op_threads or (system.usable_cpus() if threads.parallel_execution else 1)
        return self.facts.threads.count * self.facts.concurrency.workers * branches

    @property
    def uses_one_cpu(self) -> bool:
        facts, threads = self.facts, self.subject.settings.threads
        if threads.parallel_execution or threads.inter_op_threads or threads.cpus or threads.pin_workers:
            return False
        return facts.threads.count == 1 and facts.environment.is_cpu_only and facts.concurrency.mode == "sync"


def shared_cpu(surveys: Sequence[Survey], draw: random.Random) -> int | None:
    """Virtual CPUs differ in speed from moment to moment, so models that need only one share the same one."""
    if system.LINUX and all(each.uses_one_cpu for each in surveys):
        return draw.choice(system.core_kinds()[0])
    return None


def cores_of_one_kind(surveys: Sequence[Survey]) -> list[int] | None:
    """Where the cores differ: the fastest kind that has room for each model's threads.

    None if there is no such kind, or the user has chosen the CPUs. All the models then get the same mixture.
    """
    if any(each.subject.settings.threads.cpus or each.subject.settings.threads.thread_affinity for each in surveys):
        return None
    kinds = system.core_kinds()
    needed = max(each.most_threads for each in surveys)
    return next((kind for kind in kinds if len(kind) >= needed), None) if len(kinds) > 1 else None


class Surveyor:
    """The process for one survey. It makes its imports from the moment it is created."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self._process = subject, child.Child(subject.settings)
        self._process.send(import_runtimes, [subject.path])

    def survey_against(self, baseline: Survey) -> Survey:
        probes = [each.probe for each in baseline.replies]
        draws, sample = baseline.answers.draws, baseline.sample
        return self.survey(baseline.workload, role="candidate", draws=draws, probes=probes, sample=sample)

    def survey(
        self,
        shared: Workload | None = None,
        *,
        role: Role = "",
        draws: Draws = (),
        probes: Sequence[Probe] = (),
        sample: Sample = sampling.EVERY_SET,
    ) -> Survey:
        """`shared` is another model's workload, whose inputs and `draws` this one must take. It may refuse `probes`.

        The outputs are gathered only for a model that has a `role` in a comparison.
        """
        folder = files.scratch_folder() if role else None  # ours, since the outputs outlive that process
        work = partial(_survey, self.subject, shared, role, draws, probes, Shelf(folder), sample)
        with self._process as process:
            process.receive()
            found: Survey = process.call(within_timeout, self.subject.settings.session.timeout, work)
        if folder:
            weakref.finalize(found.answers, shutil.rmtree, folder, ignore_errors=True)
        return found

    def close(self) -> None:
        self._process.close()


def surveyors(subjects: Sequence[Subject], stack: ExitStack) -> Iterator[Surveyor]:
    """Each makes its imports while the one before it is at work."""
    ahead = [stack.enter_context(closing(Surveyor(each))) for each in subjects[:1]]
    for done, subject in enumerate(subjects):
        ahead += [stack.enter_context(closing(Surveyor(each))) for each in subjects[done + 1 : done + 2]]
        progress.report(f"loading {subject.name}", done / len(subjects) if len(subjects) > 2 else None)
        yield ahead.pop(0)


def survey(subject: Subject, shared: Workload | None = None) -> Survey:
    return Surveyor(subject).survey(shared)


def import_runtimes(paths: Sequence[Path]) -> None:
    for path in paths:
        runtimes.for_file(path).import_library()


def _prepares_otherwise(subject: Subject, shared: Workload) -> bool:
    """Another tokenizer's ids, or sound at another rate, would mean something else to this model."""
    try:
        return bool(shared.preparation) and LoadedModel(
            subject, reading=Reading.IF_THEY_ARE_FEW
        ).workload.preparation not in ("", shared.preparation)
    except CannotPrepare:
        raise
    except UsageError:  # a copy that has no such files beside it takes the other model's values
        return False


def _survey(
    subject: Subject,
    shared: Workload | None,
    role: Role,
    draws: Draws,
    probes: Sequence[Probe],
    shelf: Shelf,
    sample: Sample,
) -> Survey:
    if shared is not None and _prepares_otherwise(subject, shared):
        shared = None
    model, pairs = (
        (LoadedModel(subject, reading=sample.reading), InputPairs()) if shared is None else model_on(subject, shared)
    )
    presenter = Presenter(model, lenient=True)
    measurement = Measurement([model], concurrency(subject.settings))
    measurement.prepare()
    measurement.load()
    if shared is None:
        sample = sampling.take(model, sample)
    elif pairs.is_whole:
        model.workload = arranged_like(model.workload, shared, pairs)
    measurement.warm_up()
    typical_ns: float = model.typical_ns()
    wants_native = model.wants_native(typical_ns)
    if model.workload.unit.mix.shapes and not model.workload.unit.is_long:
        outcomes = map(model.execute, model.workload.one_set_per_shape())
        typical_ns = float(np.mean([each.end_ns - each.start_ns for each in outcomes]))
    draws = draws_for(subject, shared, draws) if shared and draws and pairs.is_whole else ()
    answers, most = Answers(), sample.seconds * 1e9 / typical_ns
    if role:
        answers = answers_of(model, presenter, shelf, is_baseline=role == "baseline", draws=draws, inferences=most)
    replies = own_replies(model, presenter, shelf, answers) if role == "baseline" else []
    # Another runtime's model rarely has the same free sizes, unless it has borrowed them.
    if shared and (shared.runtime == model.runtime.name or BORROWED in shared.traits):
        replies = replies_to(probes, shared, model, presenter, shelf)
    outputs = answers.outputs
    if not all(spec.is_static for spec in model.workload.outputs if spec.name in model.workload.shown):
        is_at_hand = outputs and not subject.settings.outputs.postprocess
        model.note_empty_outputs(fetched(outputs[0]) if is_at_hand else model.execute(0, keep=True).outputs)
    measurement.finish()
    model.save_optimized_model()
    return Survey(
        subject=replace(subject, path=model.load_path.absolute(), given=()),
        facts=replace(model.facts(), settings=subject.settings),
        workload=replace(model.workload, runtime=model.runtime.name, channel_axes=channel_axes(model.file.flow)),
        files=model.file.files,
        typical_ns=typical_ns,
        can_be_native=model.picks_native(matters=True),
        wants_native=wants_native,
        stamps=model.stamps,
        answers=answers,
        replies=replies,
        sample=sample,
        input_pairs=pairs,
        state_feeds=model.planner.feed_hint() if model.planner and not model.planner.has_cache else [],
    )


class Trial(NamedTuple):
    facts: Facts
    broken: list[str]
    """The outputs that hold NaN or Inf."""
    is_blank: bool
    """Whether each output is one value throughout."""


def run_once(subject: Subject, every_set: bool) -> Trial:
    """Load a model and run it once, or once on every input set, with no timing."""

    def work() -> Trial:
        model = LoadedModel(subject)
        measurement = Measurement([model], concurrency(subject.settings))
        measurement.prepare()
        unit, shown = model.workload.unit, model.workload.shown.copy()
        names = model.workload.shown[:] = unit.compared_outputs(shown)
        model.load()
        first = model.first_inference(keep=True)
        model.note_empty_outputs(first)
        Presenter(model, lenient=True).present(model.workload.first_set, first)  # the user's function must still work
        broken = {name for name in names if is_broken(first[name])}
        # The model may be unchanged, and yet the data may have gone bad.
        if len(unit.checked()) > 1 and (every_set or any(map(is_broken, model.workload.sets))):
            for _, _, outputs in model.outputs_of_every_set():
                broken |= {name for name in names if is_broken(outputs[name])}
        model.workload.shown[:] = shown  # they are part of its fingerprint
        measurement.finish()
        model.save_optimized_model()
        return Trial(model.facts(), sorted(broken), all(is_blank(first[name]) for name in names))

    return within_timeout(subject.settings.session.timeout, work)
