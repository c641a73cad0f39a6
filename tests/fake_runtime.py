"""A runtime whose inferences take scripted times, so that tests can run the real rounds exactly and at once.

It gives real outputs. Child processes become objects in this process, which share its clock.
"""

import contextlib
import math
import pickle
import random
from functools import lru_cache
from types import SimpleNamespace

import onnxruntime

from execnet_bench import ModelError, runtimes
from execnet_bench.process import child, launcher, layout
from execnet_bench.runtimes.bound import BoundMemory, BoundNetwork
from execnet_bench.runtimes.interface import Environment
from execnet_bench.runtimes.onnx import OnnxRuntime
from execnet_bench.runtimes.traces import Trace
from execnet_bench.support import clock, system
from execnet_bench.support.errors import presentable


class InProcess:
    """Stands in for a child process."""

    def __init__(self, _settings, folder=None):
        self._folder, self._kept, self._answers = folder or ".", None, []

    def send(self, target, *arguments):
        function = getattr(self._kept, target) if isinstance(target, str) else target
        try:
            with contextlib.chdir(self._folder):
                value = function(*pickle.loads(pickle.dumps(arguments)))
        except Exception as error:
            value = presentable(error)
        if isinstance(target, type) and not isinstance(value, Exception):
            self._kept, value = value, None
        self._answers.append(value)

    def receive(self, timeout=None):
        if isinstance(answer := self._answers.pop(0), Exception):
            raise answer
        return answer

    def call(self, target, *arguments, timeout=None):
        self.send(target, *arguments)
        return self.receive()

    call_interruptibly = call

    def suspend(self):
        pass

    resume = suspend

    def close(self, *, orderly=False):
        if measurement := getattr(self._kept, "_measurement", None):
            measurement.finish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def keep_children_in_process(monkeypatch):
    def start(settings, folder=None, real=child.Child, **how):
        return real(settings, folder, **how) if child.needs_own_process(settings) else InProcess(settings, folder)

    monkeypatch.setattr(child, "Child", start)
    monkeypatch.setattr(launcher, "can_fork", lambda _: False)
    monkeypatch.setattr(layout, "scramble_heap", lambda: None)
    monkeypatch.setattr(system, "pin_thread", lambda *_: None)


class FakeRuntime:
    """`cost` and `sleep` give milliseconds. They get an inference: its model's name, nodes, settings, threads and
    inputs, and its number since the model was loaded."""

    name = "fake"
    suffixes = (".onnx", ".ort", ".tflite")

    def __init__(self, monkeypatch):
        self.cost = lambda inference: max(1, inference.nodes)
        self.sleep = lambda inference: 0
        self.noise = 0.002
        """The spread of each load's own bias."""
        self.noise_of_threads = None
        """The same on several threads, if it differs."""
        self.load_ms = 100
        self.slow_mood = 1.5
        self.loads = []
        self.inferences = 0
        self.now = self.cpu = self.sleeps = self.queued = 1
        self.draw = random.Random(0)
        self._onnx = OnnxRuntime()
        monkeypatch.setattr(runtimes, "RUNTIMES", [self])
        monkeypatch.setattr(clock, "now_ns", lambda: self.now)
        monkeypatch.setattr(clock, "cpu_ns", lambda: self.cpu)
        monkeypatch.setattr(system, "waiting", lambda: (self.sleeps, 0))
        monkeypatch.setattr(system, "queueing", lambda: self.queued)
        monkeypatch.setattr(system, "core_kinds", lambda: [[0, 1]])
        monkeypatch.setattr(system, "separate_cores", lambda: system.core_kinds()[0])
        monkeypatch.setattr(system, "reset_peak_memory", lambda: None)
        monkeypatch.setattr(random, "Random", lambda seed=0, real=random.Random: real(seed))
        for name in ("usable_cpus", "physical_cores"):
            monkeypatch.setattr(system, name, lambda: 2)
        keep_children_in_process(monkeypatch)

    @property
    def seconds(self):
        return self.now / 1e9

    def spend(self, working_ms, sleeping_ms=0):
        self.cpu += round(working_ms * 1e6)
        self.now += round(working_ms * 1e6) + round(sleeping_ms * 1e6)
        self.sleeps += bool(sleeping_ms)

    def reads(self, head):
        return True

    def read_graph(self, path, signature=None):
        return self._onnx.read_graph(path)

    def companion_files(self, path):
        return self._onnx.companion_files(path)

    def plain_code(self, *arguments):
        return self._onnx.plain_code(*arguments)

    def probe(self, *arguments):
        return self._onnx.probe(*arguments)

    def import_library(self):
        pass

    def prepare(self, settings, threads):
        if set(settings.providers.compute) - {"cpu"}:
            raise ModelError("The fake runtime has only a CPU.")
        return Environment(["CPUExecutionProvider"], {"fake": "1"}, is_cpu_only=True)

    def native_obstacle(self, path, workload, settings):
        return "the fake runtime has none"

    def load(self, what):
        self.loads.append(what)
        self.spend(self.load_ms)
        return _Network(self, what)


@lru_cache(64)
def _session(path, _content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(path, options)
    except Exception as error:
        raise ModelError(f"Cannot load {path}: {error}") from None


class _Network(BoundNetwork):
    engine = "python"

    def __init__(self, fake, what):
        super().__init__(what.workload)
        self.fake, self.load_ms = fake, fake.load_ms
        self.session = _session(str(what.path.absolute()), what.path.read_bytes())
        nodes = sum(node.op != "Identity" for node in fake.read_graph(what.path).nodes)
        self.nodes_by_provider = {"CPUExecutionProvider": nodes}
        self.about = {"name": what.path.stem, "nodes": nodes, "settings": what.settings, "threads": what.threads.count}
        self.about["operators"] = fake.read_graph(what.path).operators
        noise = fake.noise_of_threads if what.threads.count > 1 and fake.noise_of_threads else fake.noise
        self.bias, self.count = math.exp(fake.draw.gauss(0, noise / math.sqrt(2))), 0

    def _new_memory(self, worker):
        return _Memory(self)

    def cancel(self):
        pass

    def trace(self):
        return Trace([], [])


class _Memory(BoundMemory):
    def __init__(self, network):
        super().__init__(network.id, network.workload)
        self._network = network

    def _bind(self, values):
        return values

    def _run(self, values):
        network, fake = self._network, self._network.fake
        inference = SimpleNamespace(**network.about, inputs=values, number=network.count)
        network.count += 1
        fake.inferences += 1
        start = fake.now
        # The machine's speed changes every few seconds, for all models alike.
        mood = fake.slow_mood if fake.now // 7_000_000_000 % 2 else 1
        fake.spend(fake.cost(inference) * network.bias * mood, fake.sleep(inference))
        return start, fake.now

    def _read(self, values):
        names = [spec.name for spec in self._workload.outputs]
        try:
            return dict(zip(names, self._network.session.run(names, values), strict=True))
        except Exception as error:
            raise ModelError(str(error)) from None
