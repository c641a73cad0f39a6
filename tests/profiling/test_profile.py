import json
from pathlib import Path

import needs
from graphs import Builder, layers


def test_two_profiles_show_what_was_added_and_the_trace_nests(cli):
    models = [layers(Path(f"{count}.onnx"), count, 8) for count in (1, 2)]
    result = cli("profile", *models, "-I 8 --trace t.json --json -").json
    assert {each["name"] for each in result["explanations"][0]["nodes"] if each["baseline_ms"] is None} == {
        "layer_1",
        "Relu_3",
    }
    products = next(each for each in result["runs"][1]["profile"]["operators"] if each["name"] == "MatMul")
    assert (products["calls"], products["provider"]) == (2, "CPUExecutionProvider")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    spans = [
        (each["pid"], each["tid"], each["ts"], each["ts"] + each["dur"])
        for each in events
        if each.get("cat") == "inference"
    ]
    operators = [each for each in events if each.get("cat") == "operator"]
    assert len(operators) == 8 * (2 + 4)
    for each in operators:
        assert any((each["pid"], each["tid"]) == span[:2] and span[2] <= each["ts"] <= span[3] for span in spans)


def test_profiled_runs_come_after_the_timed_ones(cli):
    done = cli("run example:digits -I 2 -e")
    assert done.code == 0
    assert "inferences    2 ok" in done.out
    assert "profiler's cost" in done.out


def test_a_quote_in_a_nodes_name_profiles_on_the_oldest_runtime(cli):
    graph = Builder()
    graph.output("y", graph.node("Abs", graph.input("x", [3]), name='say "a\\b"'), [3])
    done = cli("profile", graph.save(Path("m.onnx")), "-I 2 --json - --python", needs.prepared("oldest"))
    assert done.json["runs"][0]["profile"]["nodes"][0]["name"] == 'say "a\\b"'
