"""The whole search, with the real libraries and real outputs, on a scripted clock."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Builder
from support import plain_run

import execnet_bench as execnet
from execnet_bench.comparing import agreement
from execnet_bench.optimizing import making, recipes, steps
from execnet_bench.optimizing.recipes import Recipe
from execnet_bench.results.records import Cost, Profile

pytest.importorskip("onnxslim", reason="optimize needs its extra")
WIDTH = 64
COSINE = "-d data --min-cosine 0.995 --to fast.onnx"


def products(outlier=300):
    """Two nodes get a channel that drowns all others in int8. The outputs hardly depend on the one named 'noisy'."""
    graph = Builder()
    x = graph.input("x", [1, WIDTH])

    def with_an_outlier(value, name):
        weights = np.random.default_rng(1).normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32)
        weights[0] = 0
        floor = np.float32([outlier] + [0] * (WIDTH - 1))
        return graph.node("MatMul", graph.node("Max", value, floor), weights, name=name)

    aside = graph.node("Mul", with_an_outlier(x, "noisy"), np.float32(1e-4))
    for layer in range(5):
        x = with_an_outlier(x, "it's harmful") if layer == 2 else graph.node("MatMul", x, graph.weights(WIDTH, WIDTH))
    graph.output("y", graph.node("Add", x, aside), [1, WIDTH])
    return graph.save(Path("model.onnx"))


def convolutions():
    graph = Builder(opset=11)
    x = graph.input("x", [1, 4, 4, 4])
    for _ in range(3):
        x = graph.node("Relu", graph.node("Conv", x, graph.weights(4, 4, 1, 1)))
    graph.output("y", x, [1, 4, 4, 4])
    for node in graph.graph.node:
        node.name = ""
    return graph.save(Path("model.onnx"))


def data(count=24, shape=(1, WIDTH), distinct=None):
    Path("data").mkdir()
    for number in range(count):
        values = np.random.default_rng(number % (distinct or count)).normal(size=shape)
        np.save(f"data/{number}.npy", values.astype(np.float32))


@pytest.fixture
def machine(fake, monkeypatch):
    """A float product takes four times as long as an integer one."""

    def cost(inference):
        count = inference.operators
        floats = 0 if count["QuantizeLinear"] else count["Conv"]
        return 1 + 4 * (count["MatMul"] + count["com.microsoft.MatMulNBits"] + floats) + count["MatMulInteger"]

    def profile(_job, path):
        nodes = [Cost(node.name, node.op_type, 1.0, 1) for node in onnx.load(path).graph.node]
        operators = [Cost(name, name, 1.0, 1) for name in {each.operator for each in nodes}]
        return Profile(3, 1.0, 1.0, len(operators), 0.0, operators, nodes)

    fake.name, fake.cost, fake.load_ms = "onnxruntime", cost, 1
    monkeypatch.setattr(making, "_prepare_process", lambda: None)
    monkeypatch.setattr(making, "profile", profile)
    monkeypatch.setattr(making, "installed_providers", lambda: ["cpu"])
    monkeypatch.setattr("execnet_bench.rounds.rounds._SHORTEST_SECONDS", 0.02)
    return fake


def found_by(cli, words, code=0):
    done = cli(f"optimize model.onnx {words} --json r.json")
    assert done.code == code, done
    return json.loads(Path("r.json").read_text())["optimization"], done


def statuses(found):
    return {each["name"]: each["status"] for each in found["attempts"]}


def only(monkeypatch, *table):
    monkeypatch.setattr(recipes, "_TABLE", table)


INT8 = Recipe("int8", lambda _: True, steps.dynamic_int8("MatMul"))


def test_only_the_node_that_harms_the_outputs_returns_to_float(cli, machine):
    original = products().read_bytes()
    data()
    found, done = found_by(cli, COSINE)
    assert statuses(found)["dynamic int8"] == "breaks_limit"
    assert found["winner"] == "dynamic int8, 1 of 6 in float"
    assert [node.name for node in onnx.load("fast.onnx").graph.node if node.op_type == "MatMul"] == ["it's harmful"]
    assert done.out.startswith("fast.onnx is 2.50 times as fast, and holds the limits.")
    assert (found["search_sets"], found["confirming_sets"]) == (12, 12)
    assert Path("model.onnx").read_bytes() == original
    assert {path.name for path in Path().iterdir()} == {"model.onnx", "fast.onnx", "data", "r.json"}
    assert cli("report r.json").out == done.out

    written = Path("fast.onnx").read_bytes()
    Path("fast.onnx").unlink()
    assert "execnet" not in found["script"]
    exec(found["script"], {})
    assert Path("fast.onnx").read_bytes() == written


def test_a_model_that_only_just_holds_its_limit_is_made_safer(cli, machine, monkeypatch):
    products(outlier=30)
    data()
    only(monkeypatch, INT8)
    found, _ = found_by(cli, COSINE)
    error = found["attempts"][0]["agreement"][0]["max_relative_error"]
    found, _ = found_by(cli, f"-d data --max-relative-error {102 * error}% --to fast.onnx")
    assert statuses(found) == {"int8": "near_limit", "int8, 1 of 6 in float": "best"}


def test_static_quantization_takes_an_old_opset_and_unnamed_nodes(cli, machine):
    convolutions()
    data(shape=(1, 4, 4, 4))
    found, _ = found_by(cli, "-d data --min-cosine 0.9 --to fast.onnx")
    assert found["written"] == ["fast.onnx", "fast.ranges.json"]
    written = Path("fast.onnx").read_bytes()
    exec(found["script"], {})
    assert Path("fast.onnx").read_bytes() == written


def test_an_input_that_only_the_confirmation_has_can_reject_a_model(cli, machine, monkeypatch):
    graph = Builder()
    weights = np.eye(WIDTH, dtype=np.float32)
    weights[0] = 0
    graph.output("y", graph.node("MatMul", graph.input("x", [1, WIDTH]), weights), [1, WIDTH])
    graph.save(Path("model.onnx"))
    data()
    only(monkeypatch, INT8)
    confirming = execnet.optimize("model.onnx", "first.onnx", data="data", min_cosine=0.99).runs[0].sources
    values = np.load(confirming[0])
    values[0, 0] = 1000
    np.save(confirming[0], values)
    Path("fast.onnx").write_text("earlier")
    found, done = found_by(cli, "-d data --min-cosine 0.99 --to fast.onnx")
    assert statuses(found) == {"int8": "not_confirmed"}
    assert Path(confirming[0]).name in found["attempts"][0]["note"]
    assert "fast.onnx is as it was" in done.out
    assert Path("fast.onnx").read_text() == "earlier"


@pytest.mark.parametrize(
    ("words", "sets", "cause"),
    [("", {}, "no real inputs"), ("-d data", {"count": 7}, "has 7"), ("-d data", {"distinct": 3}, "has 3")],
)
def test_without_enough_real_data_only_recipes_that_keep_the_outputs_are_tried(cli, machine, words, sets, cause):
    products()
    data(**sets)
    found, done = found_by(cli, f"{words} --min-cosine 0.5")
    assert set(statuses(found)) == {"onnxslim", "denormals as zero"}
    assert cause in done.out
    assert done.out.startswith("Nothing was faster than model. Nothing was written.")
    assert not list(Path().glob("*optimized*"))


def scaled(factor, output="y"):
    code = f"""\
model = onnx.load(SOURCE)
last = next(node for node in model.graph.node if node.output[0] == {output!r})
last.op_type = "Mul"
last.input.append("factor")
model.graph.initializer.append(onnx.helper.make_tensor("factor", 1, [], [{factor}]))
onnx.save(model, target)"""
    return Recipe("scaled", lambda _: True, steps.Step("", code))


def test_the_default_limit_sees_scale(cli, machine, monkeypatch):
    products()
    data()
    only(monkeypatch, scaled(1.1))
    machine.cost = lambda inference: 9 - 4 * (inference.operators["Mul"] - 1)
    found, done = found_by(cli, "-d data")
    assert "max-relative-error 3% (the default)" in done.out
    assert (found["limits"], statuses(found)) == (["max-relative-error 3%"], {"scaled": "breaks_limit"})
    assert found_by(cli, "-d data --max-relative-error 11%")[0]["written"] == ["model.optimized.onnx"]


def test_an_output_that_the_given_limit_cannot_judge_has_the_default(cli, machine, monkeypatch):
    graph = Builder()
    x = graph.input("x", [1, WIDTH])
    graph.output("y", x, [1, WIDTH])
    graph.output("score", graph.node("ReduceMax", x), [1, 1])
    graph.save(Path("model.onnx"))
    data()
    only(monkeypatch, scaled(1.2, "score"))
    machine.cost = lambda inference: 9 - 4 * inference.operators["Mul"]
    assert "max-relative-error 3% (score" in found_by(cli, COSINE)[0]["attempts"][0]["note"]


def test_limits_are_on_the_post_processed_outputs(cli, machine, monkeypatch):
    products()
    data()
    Path("post.py").write_text("def label(inputs, outputs):\n    return {'label': outputs['y'].argmax(-1)}\n")
    only(monkeypatch, scaled(1.5))
    machine.cost = lambda inference: 9 - 4 * (inference.operators["Mul"] - 1)
    assert found_by(cli, "-d data --postprocess post.py:label --min-top1-agreement 100%")[0]["winner"] == "scaled"


def test_a_winner_that_is_only_a_setting_needs_no_file(cli, machine):
    products()
    machine.cost = lambda inference: 5 if len(inference.settings.session.session_config) == 2 else 9
    found, done = found_by(cli, "--session-config session.disable_prepacking=1 --to fast.onnx")
    assert "model itself is 1.80 times as fast with the settings below" in done.out
    assert "session.set_denormal_as_zero" in found["python"]
    assert "session.disable_prepacking" in found["python"]
    assert not Path("fast.onnx").exists()


def test_a_smaller_model_that_is_slower_is_not_written(cli, machine, monkeypatch):
    products()
    data()
    only(monkeypatch, INT8)
    done = found_by(cli, "-d data --min-cosine 0.995 --goal size --to a.onnx")[1]
    saved = 1 - Path("a.onnx").stat().st_size / Path("model.onnx").stat().st_size
    assert done.out.startswith(f"a.onnx is {saved:.0%} smaller")
    machine.cost = lambda inference: 9 + inference.operators["MatMulInteger"]
    assert found_by(cli, "-d data --min-cosine 0.995 --goal size --to b.onnx")[0]["winner"] is None


def test_a_recipe_that_fails_costs_only_itself(cli, machine, monkeypatch):
    products()
    data()
    broken = Recipe("broken", lambda _: True, steps.Step("", "raise MemoryError('no room')"))
    only(monkeypatch, broken, Recipe("int8", lambda _: True, INT8.step, after="broken"))
    found, done = found_by(cli, COSINE)
    assert (statuses(found)["broken"], found["written"]) == ("failed", ["fast.onnx"])
    assert "MemoryError: no room" in done.out
    only(monkeypatch, broken)
    assert found_by(cli, COSINE, code=4)[1].out.startswith("No candidate could be made and run.")


def test_a_budget_that_is_too_short_is_not_taken_for_nothing_being_faster(cli, machine):
    products()
    data()
    machine.load_ms = 1000
    assert "Raise --budget" in found_by(cli, f"{COSINE} --budget 1s", code=4)[1].out


def test_the_default_budget_fits_outputs_that_are_slow_to_check(cli, machine, monkeypatch):
    def slowly(*outputs, judge=agreement.agreement):
        machine.now += len(outputs[0]) * 4 * 10**9
        return judge(*outputs)

    products()
    data()
    only(monkeypatch, INT8)
    for module in (making, agreement):
        monkeypatch.setattr(module, "agreement", slowly)
    assert not found_by(cli, f"{COSINE} --budget 4min", code=4)[0]["winner"]
    assert found_by(cli, COSINE)[0]["is_confirmed"]


def test_an_interruption_gives_the_best_so_far_and_writes_nothing(cli, machine, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    products()
    data()
    only(monkeypatch, INT8)
    monkeypatch.setattr("execnet_bench.optimizing.trials.Trials.confirm", interrupt)
    found, done = found_by(cli, COSINE, code=130)
    assert done.out.startswith("The best so far is 'int8, 1 of 6 in float'")
    assert found["script"]
    assert not Path("fast.onnx").exists()


@pytest.mark.parametrize("bad", range(2))
@pytest.mark.parametrize(
    ("body", "message"), [("1 / int(inputs['x'][0, 0] != 7)", "model on data/"), ("numpy.nan", "empty, NaN or Inf")]
)
def test_a_fault_of_the_original_or_the_data_is_an_error(cli, machine, bad, body, message):
    products()
    data(8)
    np.save(f"data/{bad}.npy", np.full((1, WIDTH), 7, np.float32))
    Path("post.py").write_text(f"import numpy\ndef f(inputs, outputs):\n    return {{'y': numpy.array([{body}])}}\n")
    done = cli("optimize model.onnx -d data --postprocess post.py:f")
    assert done.code in (2, 3)
    assert message in done.err


def test_an_input_with_a_default_is_kept(cli, machine):
    model = onnx.load(products())
    factor = next(node for node in model.graph.node if node.op_type == "Mul").input[1]
    model.graph.input.append(onnx.helper.make_tensor_value_info(factor, 1, []))
    onnx.save(model, "model.onnx")
    data()
    found_by(cli, COSINE)
    assert factor in [each.name for each in onnx.load("fast.onnx").graph.input]


def test_an_input_of_random_values_is_not_real_data(cli, machine):
    model = onnx.load(products())
    model.graph.input.append(onnx.helper.make_tensor_value_info("gain", 1, [1]))
    onnx.save(model, "model.onnx")
    data(shape=(1,))
    assert "'x' has random values" in found_by(cli, "-d gain=data")[0]["kept_outputs_because"]


def test_a_saved_script_hides_its_paths_and_keeps_the_names_of_nodes(cli, machine, monkeypatch):
    model = onnx.load(products())
    next(node for node in model.graph.node if "harmful" in node.name).name = "/home/ada/MatMul"
    onnx.save(model, "model.onnx")
    data()
    only(monkeypatch, INT8)
    script = found_by(cli, f"-d data --min-cosine 0.995 --to {Path('fast.onnx').absolute()}")[0]["script"]
    assert "'/home/ada/MatMul'" in script
    assert str(Path.cwd()) not in script


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.onnx --to ./model.onnx", "--to would overwrite"),
        ("model.onnx --to link.onnx", "--to would overwrite"),
        ("model.onnx --to fast.txt", "the name of an .onnx file"),
        ("model.onnx --to missing/fast.onnx", "does not exist"),
        ("model.onnx --to mine.onnx", "mine.ranges.json, which now holds something else"),
        ("model.onnx --to a.onnx -o y", "not an option of optimize"),
        ("model.onnx", "model.optimized.onnx exists already"),
        ("model.onnx --to a.onnx --goal rate", "There is no goal 'rate'"),
        ("model.ort --to a.onnx", "only on .onnx models"),
        ("model.py:load --to a.onnx", "only on .onnx models"),
    ],
)
def test_bad_requests_are_refused_before_any_work(cli, words, message):
    products()
    Path("link.onnx").symlink_to("model.onnx")
    Path("model.optimized.onnx").touch()
    Path("mine.ranges.json").write_text('{"mine": 1}')
    Path("model.ort").write_bytes(b"\x14\0\0\0ORTM" + bytes(32))
    Path("model.py").write_text("def load():\n    return abs\n")
    done = cli(f"optimize {words}")
    assert done.code in (2, 3)
    assert message in done.err


def test_in_real_processes_a_smaller_model_holds_its_limit_in_a_plain_session(cli):
    products()
    data()
    words = "-d data --min-cosine 0.9 --goal size --tolerance 50% --threads 1 --to fast.onnx --html r.html"
    found, done = found_by(cli, words)
    assert done.err == ""
    assert Path("fast.onnx").stat().st_size < Path("model.onnx").stat().st_size / 1.5
    feeds = {"x": np.load("data/0.npy")}
    before, after = (plain_run(name, feeds)[0].ravel() for name in ("model.onnx", "fast.onnx"))
    assert before @ after / np.linalg.norm(before) / np.linalg.norm(after) > 0.9
    subprocess.run([sys.executable, "-c", found["script"]], check=True, capture_output=True)
