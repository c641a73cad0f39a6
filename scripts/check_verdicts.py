"""Plants known changes in real models, and prints what execnet makes of each.

    python scripts/check_verdicts.py [rare_shape] [larger_node] [sweeps] [rate] [decoder=FILE]

It fetches MiniLM. FILE is a decoder with a key-value cache, as Optimum exports it.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # here, and in every child

import numpy as np
import onnx
import onnxruntime
from graphs import Builder, layers
from onnx import helper, numpy_helper

import execnet_bench as execnet
from execnet_bench.report.verdicts import sentence
from execnet_bench.sources.locate import locate

MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def gated(model: onnx.ModelProto, *lines: str) -> execnet.Result:
    onnx.save(model, "changed.onnx")
    Path("execnet.toml").write_text("\n".join(['model = "changed.onnx"', f'baseline = "{MINILM}"', *lines]))
    result = execnet.gate()
    print(f"exit {result.exit_code}: {sentence(result.comparisons[0])}")
    return result


def rare_shape() -> None:
    """About a fifth more work, only from 128 tokens up."""
    model, main, slow, quick = onnx.load(locate(MINILM)), Builder(), Builder(), Builder()
    name = model.graph.output[0].name
    wide = slow.node("MatMul", name, slow.weights(384, 7168), name="wide")
    slow.output("slow", slow.node("ReduceMin", slow.node("Slice", wide, [0], [1], [2]), keepdims=0), [])
    quick.output("quick", quick.node("Constant", name="nought", value=numpy_helper.from_array(np.float32(0))), [])
    model.graph.initializer.extend([numpy_helper.from_array(np.int64(127), "limit")])
    long = main.node("Greater", main.node("Size", "input_ids"), "limit")
    main.node("If", long, name="extra", then_branch=slow.graph, else_branch=quick.graph)
    model.graph.node.extend(main.graph.node)
    model.graph.output.append(helper.make_tensor_value_info("extra_out", onnx.TensorProto.FLOAT, []))
    gated(model, 'dim = "sequence_length=16:70%,64:25%,128:5%"')


def larger_node() -> None:
    """One MatMul four times as wide, and cut back to size."""
    model = onnx.load(locate(MINILM))
    at, node = next(
        each for each in enumerate(model.graph.node) if each[1].name.endswith("2/intermediate/dense/MatMul")
    )
    weights = next(each for each in model.graph.initializer if each.name == node.input[1])
    weights.CopyFrom(numpy_helper.from_array(np.tile(numpy_helper.to_array(weights), 4), weights.name))
    cut = Builder()
    cut.node("Slice", "wider", [0], [1536], [2])
    cut.graph.node[0].output[0], node.output[0] = node.output[0], "wider"
    model.graph.node.insert(at + 1, cut.graph.node[0])
    model.graph.initializer.extend(cut.graph.initializer)
    print(f"widened {node.name}; named first: {gated(model).explanations[0].nodes[0].name}")


def sweeps() -> None:
    model = layers(Path("layers.onnx"), 20, 128, "rows")
    print("20% less work at rows=64:", execnet.sweep(model, {"rows": [80, 64, 82, 84]}, threads=1).sweep.conclusion)
    print("identical cases:", execnet.sweep(model, {"log-id": list("abcd")}, dim="rows=64", threads=1).sweep.conclusion)


def rate() -> None:
    options = {"dim": "sequence_length=32", "workers": 2, "require": "p99<30ms"}
    model = MINILM.replace("model.onnx", "model_quantized.onnx")
    found = execnet.measure(model, find_rate=True, **options).runs[0].found_rate_per_s
    for factor in (1, 1.5):
        fresh = execnet.measure(model, rate=found * factor, duration="10s", seed=99, **options)
        print(f"{factor}x the {found:g}/s found: exit {fresh.exit_code}, p99 {fresh.runs[0].summary.p99_ms:.1f} ms")


def decoder(path: str) -> None:
    execnet.run(path, feed="present.*=past_key_values.*", steps=8, save_inputs="in", output_dir="out")
    session = onnxruntime.InferenceSession(path)
    feeds, worst = {each.stem: np.load(each) for each in Path("in/set_0").iterdir()}, 0.0
    for step in range(8):
        outputs = dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True))
        worst = max(worst, *(abs(np.load(f"out/inference_{step}/{k}.npy") - v).max() for k, v in outputs.items()))
        feeds |= {
            name.replace("present", "past_key_values"): value for name, value in outputs.items() if name != "logits"
        }
        feeds["input_ids"], feeds["position_ids"] = feeds["input_ids"][:, -1:], feeds["position_ids"][:, -1:] + 1
        feeds["attention_mask"] = np.ones((1, feeds["attention_mask"].size + 1), np.int64)
    print(f"8 steps: the largest difference from a plain loop is {worst}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (rare_shape, larger_node, sweeps, rate, decoder)}
    asked = [word.split("=", 1) for word in sys.argv[1:] or list(parts)[:-1]]
    calls = [(parts[name], [os.path.abspath(path) for path in paths]) for name, *paths in asked]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part, arguments in calls:
            part(*arguments)
