"""FILE.py:FUNCTION as a model, with NumPy callables and a stand-in for PyTorch."""

import importlib.util
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from fake_runtime import keep_children_in_process
from graphs import Builder
from support import commit, scaling, spawned

import execnet_bench as execnet
from execnet_bench import runtimes
from execnet_bench.comparing import compare, judging
from execnet_bench.support import clock

TORCH = """
import contextlib, types
import numpy as np

__version__ = "9.9"
events, state = [], {"threads": 64, "inference": False}

class Tensor:
    def __init__(self, array, device="cpu"):
        self.array, self.dtype, self.device = array, array.dtype.name, types.SimpleNamespace(type=device)
    def to(self, where):
        events.append("convert")
        if isinstance(where, str):
            return Tensor(self.array.astype(where), self.device.type)
        return Tensor(self.array, where.type)
    def is_floating_point(self): return self.array.dtype.kind == "f"
    def detach(self): return self
    def cpu(self): return self
    def numpy(self): return self.array

class Module:
    training, weight = True, Tensor(np.float32([2]))
    def eval(self): self.training = False
    def parameters(self): return [self.weight]
    def __call__(self, *positional, **named): return self.forward(*positional, **named)

@contextlib.contextmanager
def inference_mode():
    state["inference"] = True
    yield
    state["inference"] = False

from_numpy, nn = Tensor, types.SimpleNamespace(Module=Module)
def get_num_threads(): return state["threads"]
def set_num_threads(count): state["threads"] = count
cuda = types.SimpleNamespace(
    is_initialized=lambda: False, device_count=lambda: 0, get_device_name=lambda _: "Some GPU",
    synchronize=lambda _: events.append("wait"),
)
"""


@pytest.fixture(autouse=True)
def one_round(monkeypatch, brief):
    monkeypatch.setattr(compare, "MAX_ROUNDS", 1)
    monkeypatch.setattr(judging, "must_rule_out", lambda _: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    keep_children_in_process(monkeypatch)


@pytest.fixture
def torch(monkeypatch):
    Path("site").mkdir()
    Path("site/torch.py").write_text(TORCH)
    spec = importlib.util.spec_from_file_location("torch", "site/torch.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


def original(returned, before=""):
    Path("original.py").write_text(
        f"import numpy as np\n{textwrap.dedent(before)}\ndef load():\n    return {returned}\n"
    )
    return "original.py:load"


def difference():
    graph = Builder()
    graph.output("y", graph.node("Sub", graph.input("a", [3]), graph.input("b", [3])), [3])
    return graph.save(Path("m.onnx"))


def outputs_of(model, **options):
    return {each.name: each.values for each in execnet.run(model, **options).runs[0].outputs[-1]}


@pytest.mark.parametrize("is_baseline", [True, False])
@pytest.mark.parametrize("factor", [2, 3])
def test_either_side_gets_the_other_sides_inputs_and_a_wrong_export_fails(cli, is_baseline, factor):
    sides = [original("lambda x: x * 2"), scaling(factor)]
    done = cli("compare", *(sides if is_baseline else sides[::-1]), "--max-abs-error 0 --json -")
    assert [check["held"] for check in done.json["checks"]] == [factor == 2]
    assert done.code == 1 or factor == 2


@pytest.mark.parametrize(
    ("returned", "is_by_order"),
    [
        ("lambda b, a: a - b", False),
        ("lambda *, b, a, other=1: a - b", False),
        ("lambda **named: named['a'] - named['b']", False),
        ("functools.wraps(lambda b, a: 0)(lambda *both: both[1] - both[0])", False),
        ("lambda *both: both[0] - both[1]", False),
        ("lambda batch: batch['a'] - batch['b']", False),
        ("lambda first, second: first - second", True),
        ("lambda first=0, second=0, third=0: first - second", True),
        ("lambda b, first: first - b", False),
    ],
)
def test_inputs_go_by_name_and_otherwise_by_position(cli, returned, is_by_order):
    done = cli("compare", original(returned, "import functools"), difference(), "--max-abs-error 0 --json -")
    assert done.json["checks"][0]["held"]
    assert ("paired-by-order" in done.notices) == is_by_order


def test_outputs_that_the_export_lacks_are_named_but_one_of_another_shape_fails(cli):
    done = cli("compare", original("lambda x: {'extra': x[:2], 'z': x * 2}"), scaling(), "--max-abs-error 0 --json -")
    assert done.json["checks"][0]["held"]
    assert "output-not-exported" in done.notices
    done = cli("compare", original("lambda x: {'z': x[:2], 'w': x[:1]}"), scaling(), "--max-abs-error 0")
    assert done.code == 1


@pytest.mark.parametrize(
    ("returned", "names"),
    [
        ("x", ["output"]),
        ("(x, None, [x, x])", ["output_0", "output_2.0", "output_2.1"]),
        ("{'a': x, 'b': {'c': x}, 'd': object()}", ["a", "b.c"]),
        ("Pair(x, x)", ["left", "right"]),
        ("Record(x)", ["logits"]),
    ],
)
def test_nested_outputs_are_flattened(returned, names):
    kinds = "import collections, dataclasses\nPair = collections.namedtuple('Pair', 'left right')\n"
    kinds += "@dataclasses.dataclass\nclass Record:\n    logits: 'object'\n    loss: 'object' = None"
    found = outputs_of(original(f"lambda x: {returned}", kinds), shape="x=2", fill="ones")
    assert found == {name: [1, 1] for name in names}


@pytest.mark.parametrize("flags", ["-d x.npz", "-d x=x.npy", "-d x.npy", "-d saved", "--inputs original.py:inputs"])
def test_run_learns_the_inputs_from_the_data(cli, flags):
    Path("saved").mkdir()
    for name in ("x.npy", "saved/x.npy"):
        np.save(name, np.int16([[1, 2]]))
    np.savez("x.npz", x=np.int16([[1, 2]]))
    model = original("lambda x: x * x.itemsize", "def inputs(): return {'x': np.int16([[1, 2]])}")
    assert cli("run", model, flags, "-w y.npy").code == 0
    assert np.load("y.npy").tolist() == [[2, 4]]


def test_a_change_in_place_does_not_reach_the_next_call():
    model = original("lambda x: np.add(x, 1, out=x)")
    assert outputs_of(model, shape="x=1", fill="ones", iterations=3) == {"output": [2]}


def test_prints_are_shown_once_and_stay_out_of_the_results(cli):
    Path("beside_it.py").write_text("def double(x):\n    print('called')\n    return x * 2")
    streams = sys.stdout, sys.stderr
    done = cli("bench", original("print('loading') or double", "from beside_it import double"), "-s x=3 -P 2 --json -")
    assert done.json["runs"][0]["summary"]["count"] > 1
    assert (done.err.count("loading"), done.err.count("called")) == (1, 1)
    assert (sys.stdout, sys.stderr) == streams


@pytest.mark.parametrize("threads", [1, 3])
def test_numpy_gets_the_threads(threads):
    model = original(
        "lambda x: [each['num_threads'] for each in info()]", "from threadpoolctl import threadpool_info as info"
    )
    found = outputs_of(model, shape="x=1", threads=threads)
    if not found:
        pytest.skip("This NumPy has no pool of threads")
    assert set(found["output"]) == {threads}


NET = """
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        torch.events.append("call")
        facts = [self.training, torch.state["inference"], torch.state["threads"], x.array.itemsize]
        return torch.Tensor(np.float32([*facts, x.device.type == "cuda"]))
net = Net()
class Holder:
    def __init__(self): self.parts = [net]
    def predict(self, x): return self.parts[0](x)
"""


@pytest.mark.parametrize("returned", ["net", "lambda x: net(x)", "Holder().predict", "torch.set_num_threads(9) or net"])
def test_a_module_is_evaluated_in_inference_mode_on_the_same_threads(torch, returned):
    assert outputs_of(original(returned, NET), shape="x=1", threads=3) == {"output": [0, 1, 3, 4, 0]}
    assert torch.get_num_threads() in (64, 9)


def test_conversions_are_off_the_clock_and_the_wait_for_the_device_is_on_it(torch, monkeypatch):
    now = clock.now_ns
    monkeypatch.setattr(clock, "now_ns", lambda: torch.events.append("clock") or now())
    model = original("net", NET + "Net.weight = torch.Tensor(np.float16([1]), 'cuda')")
    run = execnet.run(model, shape="x=1", threads=1).runs[0]
    assert run.outputs[0][0].values == [0, 1, 1, 2, 1]
    assert (run.devices, run.providers, run.versions["torch"]) == (["Some GPU"], ["PyTorch"], "9.9")
    events = " ".join(torch.events)
    assert events.count("convert convert wait clock call wait clock") == events.count("call")


def test_keras_gets_a_list_in_its_own_order(cli):
    keras = """
    from types import SimpleNamespace as Input
    class Model:
        inputs = [Input(name="b"), Input(name="a")]
        def __call__(self, inputs): raise NotImplementedError
        def predict_on_batch(self, inputs): return inputs[1] - inputs[0]
    """
    assert cli("compare", original("Model()", keras), difference(), "--max-abs-error 0 --json -").json["checks"][0][
        "held"
    ]


@pytest.mark.parametrize(("before", "is_imported"), [("", True), ("import os; os.environ['A'] = '1'", False)])
def test_a_fork_server_imports_torch_but_never_runs_the_file(torch, monkeypatch, before, is_imported):
    monkeypatch.syspath_prepend("site")
    del sys.modules["torch"]
    Path("layers.py").write_text("import torch")
    runtimes.for_file(Path(original("None", f"{before}\nimport layers\nopen('ran', 'w')"))).import_library()
    assert ("torch" in sys.modules, Path("ran").exists()) == (is_imported, False)


def test_it_runs_in_real_processes_of_another_environment():
    model = original("lambda x: print('noise') or x * 2")
    done = spawned(
        "compare",
        model,
        scaling(),
        "--baseline",
        Path(f"python={sys.executable}"),
        "--threads 1 --budget 1s --tolerance 50% --max-abs-error 0 --json -",
    )
    assert (done.json["checks"][0]["held"], done.err.count("noise")) == (True, 1)


@pytest.mark.parametrize(
    ("returned", "words", "code", "phrase"),
    [
        ("abs", "run original.py:load", 2, "does not say which inputs"),
        ("abs", "run original.py:lod -s 3", 2, "Did you mean 'load'?"),
        ("abs", "run absent.py:load -s 3", 2, "absent.py does not exist"),
        ("abs", "run original.py", 2, "Name the function"),
        ("None", "run original.py:load -s 3", 2, "returns nothing"),
        ("1 / 0", "run original.py:load -s 3", 3, "original.py, line 4: ZeroDivisionError"),
        ("exit(0)", "run original.py:load -s 3", 3, "SystemExit"),
        ("__import__('absent')", "run original.py:load -s 3", 3, "--python"),
        ("lambda x: x[9]", "compare original.py:load m.onnx", 3, "failed on x float32[3]. original.py, line 4"),
        ("lambda x, y: x", "compare m.onnx original.py:load", 3, "takes x, y, but the inputs are x"),
        ("lambda x: None", "run original.py:load -s 3", 3, "returns no tensor"),
        ("abs", "compare original.py:load m.onnx --optimization-level none", 2, "other side alone"),
        ("abs", "bench original.py:load -s 3 --cold 1", 2, "Cold starts"),
        ("abs", "profile original.py:load -s 3", 2, "no nodes"),
        ("abs", "run original.py:load --new-tokens 2", 2, "cannot generate"),
        ("abs", "run w.pt", 2, "\n        model.load_state_dict(torch.load('w.pt', weights_only=True))\n"),
        ("abs", "compare m.onnx w.safetensors", 2, "load_file('w.safetensors')"),
    ],
)
def test_errors(cli, returned, words, code, phrase):
    original(returned), scaling()
    cli(words).refused(code, phrase)


def test_a_time_out_ends_a_first_call_that_hangs():
    model = original("lambda x: threading.Event().wait()", "import threading")
    spawned("run", model, "-s 3 --timeout 50ms").refused(3, "--timeout")


def test_two_functions_in_one_file_are_two_models(cli):
    model = original("abs", "def other(): return np.negative")
    Path("execnet.toml").write_text(f'[[case]]\nmodel = "{model}"\nbaseline = "original.py:other"\nshape = "64"')
    assert [check["held"] for check in cli("gate --json -").json["checks"]] == [True, False]


@pytest.mark.parametrize("returned", ["{'y': x[:32] * 2}", "x[:32] * 2"])
def test_a_gate_fails_an_export_of_another_shape(cli, returned):
    model = original(f"lambda x: {returned}")
    Path("execnet.toml").write_text(f'[[case]]\nmodel = "{scaling(2, (64,))}"\nbaseline = "{model}"')
    assert not all(check["held"] for check in cli("gate --json -").json["checks"])


def test_a_file_that_is_named_like_a_function_is_not_run(cli):
    if sys.platform == "win32":
        pytest.skip("A file's name holds no colon")
    scaling(name=original("open('ran', 'w')"))
    assert cli("run original.py:load").code == 0
    assert not Path("ran").exists()


@pytest.mark.parametrize("factor", [2, -2])
def test_a_gate_holds_an_export_to_its_original(cli, factor):
    Path("execnet.toml").write_text(
        f'[[case]]\nmodel = "{scaling(factor, (64,))}"\nbaseline = "{original("lambda x: (x * 2, x[:1])")}"'
    )
    checks = cli("gate --json -").json["checks"]
    assert [check["held"] for check in checks] == [True, factor == 2]


def test_a_gate_can_limit_a_function_but_finds_no_earlier_one_in_git(cli):
    Path("execnet.toml").write_text(f'[[case]]\nmodel = "{original("abs")}"\nshape = "3"\nrequire = "p50<10s"')
    assert cli("gate").code == 0
    commit()
    done = cli("gate --against main")
    assert (done.code, "has no baseline in git" in done.out + done.err) == (2, True)
