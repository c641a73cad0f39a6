"""Comparisons without a clock: real models are met in this process, and their rounds are made up."""

import contextlib
import math
import random

import numpy as np

from execnet_bench.comparing import rounds
from execnet_bench.gating import gate
from execnet_bench.measuring.side import survey
from execnet_bench.profiling import profile
from execnet_bench.stats.samples import ROW
from execnet_bench.support.errors import ExecnetError


class Simulation:
    def __init__(self, monkeypatch):
        self.cost = lambda contender, shape: sum(contender.survey.run.nodes_by_provider.values())
        """Milliseconds, given the contender and the name of the shape."""
        self.noise = 0.002
        self.rounds = 0
        self._draw = random.Random(0)
        monkeypatch.setattr(rounds, "play", self._play)
        monkeypatch.setattr(rounds.Contender, "meet", classmethod(self.meet_here))
        monkeypatch.setattr(gate, "run_job", self.run_job_here)
        monkeypatch.setattr(profile, "profile_side_by_side", lambda *_: ([], []))

    @staticmethod
    def meet_here(kind, subject, shared=None, *, with_outputs=False):
        return kind(subject, survey(subject, shared, with_outputs))

    @staticmethod
    def run_job_here(job):
        with contextlib.chdir(job.folder):
            try:
                return gate._judge(job)
            except ExecnetError as error:
                return gate.failed(job.name, error)

    def _play(self, contenders, metric, draw, *, forgiving=False):
        self.rounds += 1
        mood = self._draw.uniform(1, 2)  # the machine's, which falls on all alike
        for each in contenders:
            workload, reading = each.survey.workload, rounds._blank_reading(each)
            sets = list(range(len(workload.sets))) * 4
            names = [workload.shapes[workload.shape_of_set[at]] if workload.shapes else "" for at in sets]
            bias = mood * math.exp(self._draw.gauss(0, self.noise))
            durations = np.array([self.cost(each, name) * bias * 1e6 for name in names], np.int64)
            rows = np.zeros(len(sets), ROW)
            rows["input_set"], rows["end"] = sets, durations.cumsum()
            rows["start"] = rows["scheduled"] = rows["issued"] = rows["end"] - durations
            reading.blocks = [rows] * 3
            reading.load_ms = reading.first_ms = reading.memory_mb = reading.cold_ms = durations[0] / 1e6
            each.take(reading, self._draw)
