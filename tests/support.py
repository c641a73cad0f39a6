"""Small models, and ways to run execnet, that many tests share."""

import json
import os
import shlex
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import needs
import numpy as np
import onnx
import onnxruntime
from graphs import Builder, layers

import execnet_bench as execnet

EXECNET = [sys.executable, "-m", "execnet_bench"]


@dataclass
class Done:
    code: int
    out: str
    err: str
    notices: tuple[str, ...] = ()
    """The codes of its warnings, where it ran in this process."""

    @staticmethod
    def words(parts):
        return [word for part in parts for word in (shlex.split(part) if isinstance(part, str) else [str(part)])]

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, code, *phrases):
        """One error, with this exit code and these words."""
        assert self.code == code, self
        assert self.err.count("Error: ") >= 1, self
        assert sum(line.startswith("Error: ") for line in self.err.splitlines()) == 1, self
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert phrase in self.err


def spawned(*parts, **options):
    """Runs a command line in a process of its own."""
    done = subprocess.run([*EXECNET, *Done.words(parts)], capture_output=True, timeout=300, **options)
    return Done(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


def wait_for(condition):
    """For what another process will do. The bound only keeps a broken test from hanging."""
    pause = threading.Event()
    for _ in range(3000):
        if found := condition():
            return found
        pause.wait(0.02)
    raise AssertionError("It never happened.")


def git(*arguments, folder="."):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(
        [needs.program("git"), "-C", folder, *identity, *arguments], check=True, capture_output=True, env=environment
    )


def commit():
    if not Path(".git").exists():
        git("init", "-b", "main")
    git("add", "-A")
    git("commit", "-m", "models")


def plain_run(model, feeds):
    return onnxruntime.InferenceSession(str(model)).run(None, feeds)


def identity(shape=(3,), dtype=np.float32, name="m.onnx", opset=21):
    graph = Builder(opset)
    graph.output("y", graph.input("x", shape, dtype), shape, dtype)
    return graph.save(Path(name))


def scaling(factor=2.0, shape=(3,), name="m.onnx"):
    graph = Builder()
    graph.output("y", graph.node("Mul", graph.input("x", shape), np.float32(factor)), shape)
    return graph.save(Path(name))


def lookup(name="m.onnx"):
    """Gives 10 * (index + 1), and fails for an index past 1."""
    graph = Builder()
    table = np.array([10, 20], np.float32)
    graph.output("y", graph.node("Gather", table, graph.input("index", [1], np.int64), name="find"), [1])
    return graph.save(Path(name))


def looping(name="loop.onnx"):
    """Runs for as many turns as its input says."""
    body = Builder()
    body.input("turn", [], np.int64)
    body.output("go_on", body.input("going", [], bool), [], bool)
    body.output("after", body.node("Neg", body.input("before", [])), [])
    graph = Builder()
    turns = graph.input("turns", [], np.int64)
    graph.output("y", graph.node("Loop", turns, np.array(True), np.float32(1), body=body.graph), [])
    return graph.save(Path(name))


def quantized(scale=0.5, zero_point=10, shape=(3,), name="q.onnx"):
    graph = Builder()
    parameters = (np.array(scale, np.float32), np.array(zero_point, np.uint8))
    real = graph.node("DequantizeLinear", graph.input("x", shape, np.uint8), *parameters, axis=0)
    graph.output("y", graph.node("QuantizeLinear", graph.node("Abs", real), *parameters, axis=0), shape, np.uint8)
    return graph.save(Path(name))


def decoder(name="decoder.onnx"):
    """One attention layer with a key-value cache, under the names that exporters use."""
    graph = Builder()
    ids = graph.input("input_ids", ["batch_size", "sequence_length"], np.int64)
    mask = graph.input("attention_mask", ["batch_size", "past_sequence_length + sequence_length"], np.int64)
    positions = graph.input("position_ids", ["batch_size", "sequence_length"], np.int64)
    words, places = (
        graph.node("Gather", graph.weights(50, 8), ids),
        graph.node("Gather", graph.weights(512, 8), positions),
    )
    x = graph.node("Unsqueeze", graph.node("Add", words, places), [1])
    cache = {}
    for part in ("key", "value"):
        past = graph.input(f"past_key_values.0.{part}", ["batch_size", 1, "past_sequence_length", 8])
        cache[part] = graph.node("Concat", past, graph.node("MatMul", x, graph.weights(8, 8)), axis=2)
    scores = graph.node("MatMul", x, graph.node("Transpose", cache["key"], perm=[0, 1, 3, 2]))
    weights = graph.node("Mul", graph.node("Softmax", scores), graph.node("Cast", mask, to=1))
    graph.output("logits", graph.node("MatMul", weights, cache["value"]), ["batch_size", 1, "sequence_length", 8])
    for part, source in cache.items():
        graph.output(f"present.0.{part}", source, ["batch_size", 1, "total_sequence_length", 8])
    return graph.save(Path(name))


def with_external_data(path):
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def giving(path, **outputs):
    """A model with these outputs, whatever it is fed."""
    graph = Builder()
    graph.input("x", [1])
    for name, value in outputs.items():
        graph.output(name, graph.constant(value), np.shape(value), np.asarray(value).dtype)
    return graph.save(Path(path))


def floats(*values):
    return np.array(values, np.float32)


GATE_FILE = '# Our models\nbaseline = "old"  # the last release\n\n[[case]]\nmodel = "*.onnx"\n# the end'


def zoo(folder, **counts):
    for name, count in counts.items():
        layers(Path(folder, f"{name}.onnx"), count, 4)


def pair():
    return scaling(name="old.onnx"), scaling(name="new.onnx")


ONE_TWO_THREE = np.array([1, 2, 3], np.float32)


def saved_with_output(graph, source):
    graph.output("y", source)
    return graph.save(Path("m.onnx"))


def picture(channels, name="m.onnx", timestep=False):
    graph = Builder()
    x = graph.node(
        "Conv", graph.input("sample", ["batch", channels, "height", "width"]), graph.weights(4, channels, 1, 1)
    )
    x = graph.node("Resize", x, "", np.float32([1, 1, 2, 2]))
    graph.output("y", graph.node("Add", x, graph.input("timestep", [1])) if timestep else x)
    return graph.save(Path(name))


def answer(model):
    return execnet.run(model, fill="ones").runs[0].outputs[0][0].values[0]


WINDOWS = sys.platform == "win32"
