"""Kinds of unit, crossed with commands, modes, engines and runtimes.

Each combination gives the outputs of a plain loop over the runtime, or is refused before any inference.
"""

import importlib
import itertools
import json
import random
from pathlib import Path
from typing import NamedTuple

import needs
import numpy as np
import onnx
import onnxruntime
import pytest
from fake_runtime import keep_children_in_process
from graphs import Builder
from language_models import exported_by_optimum, plain_logits

import execnet_bench as execnet

STREAMS, STEPS, PROMPT, NEW_TOKENS = 2, 4, [3, 1, 4, 1, 5], 6
# "echo" is a call whose input is also an output. It has more input sets than an engine binds at once.
UNITS = {
    "call": "",
    "echo": "",
    "stream": f"--feed next=state --fill state=zeros --steps {STEPS}",
    "sequence": f"--new-tokens {NEW_TOKENS}",
}
INPUT_SETS = {"call": 3, "echo": 80, "stream": STEPS}
MODES = {
    "default": "",
    "sync": "--mode sync",
    "pool": "--mode pool -P 2",
    "futures": "--mode futures --simultaneous-iterations 2",
    "paced": "--period 2ms",
    "rate": "--rate 500",
}
ENGINES = {"auto": "", "python": "--engine python", "native": "--engine native"}
SUFFIXES = {"onnx": ".onnx", "litert": ".tflite"}
# How many of a slow command's working combinations are run, for each kind of unit.
SAMPLED = {"bench": 4, "compare": 2, "gate": 1, "sweep": 1}


class Combination(NamedTuple):
    command: str
    unit: str
    mode: str
    engine: str
    runtime: str

    def __str__(self):
        return "-".join(self)

    @property
    def refusal(self):
        """A word that the error must have, or None if the combination must work."""
        if self.command in ("profile", "inspect") and (self.mode, self.engine) != ("default", "auto"):
            return (MODES[self.mode] or ENGINES[self.engine]).split()[0]
        if self.command == "run" and self.mode in ("paced", "rate"):
            return MODES[self.mode].split()[0]
        if self.command == "inspect":
            return None
        if (self.unit, self.runtime) == ("sequence", "litert"):
            return "decoder"
        if (self.unit, self.engine) == ("sequence", "native"):
            return "native"
        if (self.unit, self.runtime) == ("stream", "litert") and self.needs_native_engine:
            return "native"
        return None

    @property
    def needs_native_engine(self):
        return self.engine == "native" or (self.command, self.runtime) == ("profile", "litert")


def chosen():
    """All the combinations of the quick commands. Of a slow one, a sample of those that work and of the others."""
    draw = random.Random(146)
    for command, unit in itertools.product(("run", "profile", "inspect", *SAMPLED), UNITS):
        every = [Combination(command, unit, *rest) for rest in itertools.product(MODES, ENGINES, SUFFIXES)]
        working, refused = ([each for each in every if bool(each.refusal) == wanted] for wanted in (False, True))
        if (command, unit) == ("inspect", "sequence"):  # it takes no flag that asks for tokens
            working = [each for each in working if each.runtime == "onnx"]
        yield from draw.sample(working, SAMPLED[command]) if command in SAMPLED else working
        yield from refused if command == "run" else draw.sample(refused, min(2, len(refused)))


def save_onnx(path, unit, factor):
    graph = Builder()
    y = graph.node("Mul", graph.input("x", [1, 4]), np.float32(factor))
    if unit == "stream":
        y = graph.node("Add", y, graph.input("state", [1, 4]))
        graph.output("next", graph.node("Neg", y), [1, 4])
    graph.output("y", y, [1, 4])
    if unit == "echo":
        graph.graph.output.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 4]))
    graph.save(path)


def save_litert(path, unit, factor):
    graph = importlib.import_module("tflite_graphs").LiteBuilder()
    x, y = graph.input("x", [1, 4]), graph.output("y", [1, 4])
    product = graph.tensor("product", [1, 4]) if unit == "stream" else y
    graph.node("MUL", [x, graph.constant(np.full((1, 4), factor, np.float32))], product, "Mul")
    if unit == "stream":
        graph.node("ADD", [product, graph.input("state", [1, 4])], y, "Add")
        graph.node("NEG", [y], graph.output("next", [1, 4]))
    if unit == "echo":
        graph.graph.outputs.append(x)
    graph.save(path)


def plain_caller(path):
    """A function from inputs to outputs, with no part of execnet in it."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        names = [each.name for each in session.get_outputs()]
        return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))
    interpreter = importlib.import_module("ai_edge_litert.interpreter").Interpreter(str(path))
    interpreter.allocate_tensors()

    def call(feeds):
        for each in interpreter.get_input_details():
            interpreter.set_tensor(each["index"], feeds[each["name"]])
        interpreter.invoke()
        return {each["name"]: interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()}

    return call


def plain_loop(path, unit, sets):
    """The outputs for each input set, or for each step of a stream."""
    if unit == "sequence":
        return [{"tokens": plain_logits(path, PROMPT, NEW_TOKENS).argmax(axis=1)}]
    call, outputs, state = plain_caller(path), [], np.zeros((1, 4), np.float32)
    for feeds in sets:
        outputs.append(call(feeds | {"state": state} if unit == "stream" else feeds))
        state = outputs[-1].get("next")
    return outputs


def write_sets(name, sets):
    Path(name).write_text(json.dumps([{key: value.tolist() for key, value in each.items()} for each in sets]))


class Trial:
    """A model, a baseline that gives other outputs, their inputs, and what plain loops make of them."""

    def __init__(self, cli, combination):
        self.cli, self.combination = cli, combination
        _, unit, mode, engine, runtime = combination
        self.model = Path(f"m{SUFFIXES[runtime]}")
        self.baseline = "old" / self.model
        self.streams = STREAMS if unit == "stream" and combination.command not in ("profile", "inspect") else 1
        streams = f"--streams {STREAMS}" if self.streams > 1 else ""
        self.flags = f"-d sets.json {UNITS[unit]} {streams} {MODES[mode]} {ENGINES[engine]}"
        if (unit, runtime) == ("sequence", "onnx"):
            exported_by_optimum(self.model), exported_by_optimum(self.baseline, flipped=True)
            self.sets = [{"input_ids": np.array([PROMPT])}]
        else:
            save = save_onnx if runtime == "onnx" else save_litert
            save(self.model, unit, 2), save(self.baseline, unit, 3)
            # Whole numbers, so that no kernel rounds and the outputs must be equal.
            values = np.random.default_rng(27).integers(1, 1000, (INPUT_SETS.get(unit, 1), 1, 4))
            self.sets = [{"x": each.astype(np.float32)} for each in values]
        write_sets("sets.json", self.sets)
        self.expected = [] if combination.refusal else plain_loop(self.model, unit, self.sets)
        write_sets("expected.json", self.expected or [{"y": np.zeros(4)}])
        self.count = 2 * self.streams * len(self.sets)

    def start(self):
        expecting = f"--expect expected.json --rtol 0 --atol 0 -I {self.count}"
        quickly = "--warmup 1 --tolerance 1000%"
        Path("execnet.toml").write_text(f'model = "{self.model}"\nbaseline = "old"')
        command = {
            "run": f"run {self.model} -I {self.count} --output-dir outputs -N --threads 1",
            "bench": f"bench {self.model} {expecting} --warmup 0 --threads 1",
            "compare": f"compare {self.baseline} {self.model} {quickly} --threads 1",
            "gate": f"gate --outputs-may-change {expecting} {quickly} --threads 1",
            "sweep": f"sweep {self.model} --vary threads=1,2 {quickly}",
            "profile": f"profile {self.model} -I {self.count} --threads 1",
            "inspect": f"inspect {self.model}",
        }[self.combination.command]
        flags = self.flags
        if self.combination.command == "inspect":  # it runs nothing, so it takes no length
            flags = flags.replace(f"--steps {STEPS}", "").replace(UNITS["sequence"], "")
        return self.cli(command, flags, "--json result.json")

    def check_how_it_ran(self, runs):
        _, unit, mode, engine, _ = self.combination
        assert runs
        for run in runs:
            assert run["failed"] == 0
            assert engine in ("auto", run["engine"])
            assert run["mode"] == {"default": "sync", "paced": "pool", "rate": "pool"}.get(mode, mode)
            assert bool(run["generation"]) == (unit == "sequence")

    def check_run(self, result):
        self.check_how_it_ran(result["runs"])
        assert len(list(Path("outputs").iterdir())) == self.count
        for number in range(self.count):
            written = {path.stem: np.load(path).tolist() for path in Path(f"outputs/inference_{number}").iterdir()}
            expected = self.expected[number // self.streams % len(self.expected)]
            assert written == {name: value.tolist() for name, value in expected.items()}, f"inference {number}"

    def check_bench(self, result):
        self.check_how_it_ran(result["runs"])
        held = {check["check"]: check["held"] for check in result["checks"] if check["check"].startswith("expect")}
        assert held == {f"expect {name}": True for name in self.expected[0]}

    def check_compare(self, result):
        """The two sides differ by just what the plain loops do."""
        self.check_how_it_ran(result["runs"])
        found = {each["output"]: each["max_abs_error"] for each in result["comparisons"][0]["agreement"]}
        if self.combination.unit == "sequence":  # on the baseline's tokens, the candidate's logits are its negation
            largest = np.abs(plain_logits(self.baseline, PROMPT, NEW_TOKENS)).max()
            assert found == {"logits": pytest.approx(2 * largest, rel=1e-4)}
            return
        others = plain_loop(self.baseline, self.combination.unit, self.sets)
        pairs = list(zip(others, self.expected, strict=True))
        assert found == {name: max(np.abs(old[name] - new[name]).max() for old, new in pairs) for name in others[0]}

    def check_gate(self, result):
        self.check_bench(result)
        self.check_compare(result)

    def check_workload(self, runs):
        """These commands show no outputs. They must have been fed what `run` is, whose outputs are checked."""
        flags = f"-d sets.json {UNITS[self.combination.unit]} --threads 1 -N --json -"
        plain = self.cli("run", self.model, flags).json["runs"][0]
        assert {run["workload_sha256"] for run in runs} == {plain["workload_sha256"]}

    def check_sweep(self, result):
        self.check_how_it_ran(result["runs"])
        self.check_workload(result["runs"])
        assert [bool(case["values"]) for case in result["sweep"]["cases"]] == [True, True]

    def check_profile(self, result):
        self.check_workload(result["runs"])
        assert result["runs"][0]["profile"]["operators"]

    def check_inspect(self, result):
        assert {each["name"] for each in result["inputs"]} >= set(self.sets[0])
        outputs = {"logits"} if self.combination.unit == "sequence" else set(self.expected[0])
        assert {each["name"] for each in result["outputs"]} >= outputs


@pytest.mark.parametrize("combination", list(chosen()), ids=str)
def test_a_combination_gives_a_plain_loops_outputs_or_is_refused(cli, brief, monkeypatch, combination):
    if combination.runtime == "litert":
        pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
    if combination.needs_native_engine:
        needs.native_engine()
    keep_children_in_process(monkeypatch)
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)
    trial = Trial(cli, combination)
    done = trial.start()
    if combination.refusal:
        assert done.code in (2, 3), done
        done.refused(done.code, combination.refusal)
        assert not list(Path().glob("outputs/*"))
        assert not Path("result.json").exists() or not execnet.load_result("result.json").runs
    else:
        code = 4 if combination.command in ("compare", "gate") else 0  # one round decides nothing
        assert (done.code, "Error: " in done.err) == (code, False), done
        getattr(trial, f"check_{combination.command}")(json.loads(Path("result.json").read_text("utf-8")))
