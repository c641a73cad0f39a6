"""One side of a comparison, as the parent knows it: its survey, and what its rounds have measured."""

import pickle
import random
import shutil
import statistics
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..measuring.cold import ColdStarter
from ..measuring.concurrency import deadline_ns
from ..measuring.record import build_run, pace_of
from ..measuring.survey import Survey
from ..results.records import Memory, Run
from ..runtimes.threads import ThreadPlan
from ..stats.samples import ROW_CAP, Samples
from ..support import files, system
from ..support.errors import ExecnetError
from .readings import Reading


class Side:
    def __init__(self, survey: Survey, row_cap: int = ROW_CAP) -> None:
        self._row_cap = row_cap
        self.survey, self.subject, self.name = survey, survey.subject, survey.name
        self.workload, self.concurrency = survey.workload, survey.facts.concurrency
        self.engine = "python"
        self.error: ExecnetError | None = None
        self.cycle = self.workload.unit.cycle()
        self.grouping = self.workload.unit.grouping()
        self.most_samples: int | None = None
        self._cold: ColdStarter | None = None
        self.forget()

    def forget(self) -> None:
        """Start without any readings."""
        self.readings: list[Reading] = []
        self.position = 0
        """How far its rounds have come through the cycle of input sets."""
        queued = bool(self.concurrency.rate)
        self.samples = Samples(
            self.grouping, cap=self._row_cap, queued=queued, deadline_ns=deadline_ns(self.subject.settings)
        )
        self._is_timed = np.zeros(len(self.workload.sets), bool)
        self._pace_ns = self.survey.typical_ns / min(self.concurrency.workers, system.usable_cpus())

    def on_one_thread(self) -> "Side":
        subject, facts = self.subject.with_options({"threads": 1}), self.survey.facts
        facts = replace(facts, settings=subject.settings, threads=ThreadPlan(1))
        side = Side(replace(self.survey, subject=subject, facts=facts))
        side.engine, side.workload_file = self.engine, self.workload_file
        return side

    @cached_property
    def workload_file(self) -> Path:
        """Written once, so that no round sends the tensors again."""
        path = files.scratch_folder() / "workload"
        # The sides that are made from this one share the file, and keep the workload alive.
        weakref.finalize(self.workload, shutil.rmtree, path.parent, ignore_errors=True)
        with files.replacing(path) as file:
            pickle.dump(self.workload, file, protocol=5)
        return path

    @property
    def pace_ns(self) -> float:
        """From one completion to the next."""
        return 1e9 / self.concurrency.rate if self.concurrency.rate else self._pace_ns

    @property
    def untimed_sets(self) -> int:
        return self.workload.unit.untimed_sets(self._is_timed) if self._is_timed.any() else 0

    @property
    def queued_share(self) -> float:
        """Of the time in which its threads wanted a CPU, how much they spent waiting for one."""
        blocks = [block for reading in self.readings for block in reading.blocks]
        queued_ns = sum(block.queued_ns for block in blocks)
        return queued_ns / max(1.0, queued_ns + sum(block.cpu_ns for block in blocks))

    @property
    def is_overloaded(self) -> bool:
        rate = self.concurrency.rate
        return rate is not None and self.samples.busy_workers(rate) >= self.concurrency.most_at_once

    def new_reading(self) -> Reading:
        return Reading(self.workload.unit, self.grouping, bool(self.concurrency.rate))

    def cold_start(self) -> float:
        if self._cold is None:
            facts = self.survey.facts
            self._cold = ColdStarter(
                self.subject.settings, self.survey.files, self.workload, facts.threads, facts.environment
            )
        return self._cold.once()

    def add(self, reading: Reading, draw: random.Random) -> None:
        self.readings.append(reading)
        if not reading.blocks:
            return
        rows = np.concatenate([block.rows for block in reading.blocks])
        self._is_timed[rows["input_set"]] = True
        self._pace_ns = statistics.median(block.span_ns / len(block.rows) for block in reading.blocks)
        if self.concurrency.workers == 1 and len(self.workload.sets) == 1 and not self.grouping.names:
            # On a busy machine the spans include other processes' turns, and would make the blocks far too short.
            self._pace_ns = float(np.median(rows["end"] - rows["start"])) or self._pace_ns
        if self.grouping.is_by_set:  # back from equal shares to the mix's own
            weights = self.grouping.weights
            chance = np.random.default_rng(draw.getrandbits(32)).random(len(rows))
            rows = rows[chance * weights.max() < weights[reading.grouping.of(rows)]]
        if self.most_samples is not None:
            rows = rows[: self.most_samples - self.samples.count]
        rows["id"] = np.arange(self.samples.count, self.samples.count + len(rows))
        if timings := reading.timings(reading.blocks):
            share = len(rows) / timings.count
            self.samples.active_ns += share * timings.seconds * 1e9
            self.samples.cpu_ns = (self.samples.cpu_ns or 0.0) + share * (timings.cpu_ns or 0.0)
        self.samples.add(rows)

    def _median_of_processes(self, metric: str, otherwise: float) -> float:
        values = [reading.of_process[metric] for reading in self.readings if metric in reading.of_process]
        return statistics.median(values) if values else otherwise

    def run(self, **findings: Any) -> Run:
        """Its figures over all its rounds. Where those were forked, the load time and memory are the survey's."""
        facts, loaded = self.survey.facts, self.survey.facts.run
        assert loaded.memory and loaded.first_inference_ms is not None
        return build_run(
            facts,
            self.samples,
            engine=self.engine if self.readings else loaded.engine,
            scheduler=next((block.scheduler for reading in self.readings for block in reading.blocks), ""),
            load_ms=self._median_of_processes("load", loaded.load_ms),
            first_inference_ms=self._median_of_processes("first", loaded.first_inference_ms),
            memory=Memory(loaded.memory.load_mb, self._median_of_processes("memory", loaded.memory.peak_mb)),
            pace=pace_of(facts, self.samples, self.concurrency.rate, overloaded=self.is_overloaded),
            cold=self._cold.summary() if self._cold else None,
            **findings,
        )


def agree_on_engine(sides: Sequence[Side]) -> None:
    """The same for all, unless their settings say otherwise."""
    native = any(side.survey.wants_native for side in sides) and all(side.survey.can_be_native for side in sides)
    for side in sides:
        side.engine = side.subject.settings.session.engine
        if side.engine == "auto":
            side.engine = "native" if native else "python"
