"""Whether execnet names the right cause of a regression, on real models.

    python scripts/check_causes.py FOLDER [time] [accuracy]

`time` profiles pairs of models beside the bursty hog, as a comparison does after a verdict of 'slower'. `accuracy`
quantizes openWakeWord's embedding model, and holds --layers against onnxruntime's qdq_loss_debug.
"""

import sys
from itertools import product
from pathlib import Path

import hog
import numpy as np
import onnx
import real_models
from bench_gate import Benchmark
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug
from trials import Key, Trials

import execnet_bench as execnet
from execnet_bench.measuring.subject import Subject
from execnet_bench.measuring.survey import survey
from execnet_bench.profiling.profile import profile_side_by_side


def with_one_slower_node(model: onnx.ModelProto, seed: int) -> tuple[onnx.ModelProto, str]:
    """One MatMul or Conv does its work four times over, on repeated inputs. The outputs stay the same."""
    weights = {each.name: each for each in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type in ("MatMul", "Conv") and node.input[1] in weights]
    nodes.sort(key=lambda node: -np.prod(weights[node.input[1]].dims))
    node = nodes[np.random.default_rng(seed).integers(len(nodes) // 3)]
    is_conv, values = node.op_type == "Conv", numpy_helper.to_array(weights[node.input[1]])
    wider = np.concatenate([values / 4] * 4, axis=int(is_conv))
    model.graph.initializer.append(numpy_helper.from_array(wider, "wider"))
    repeat = onnx.helper.make_node("Concat", [node.input[0]] * 4, ["repeated"], "repeat", axis=1 if is_conv else -1)
    node.input[:2] = ["repeated", "wider"]
    name = node.name
    model.graph.node.insert(list(model.graph.node).index(node), repeat)
    return model, name


def time_trial(benchmark: Benchmark, key: Key, number: int) -> dict:
    kind, name = key
    planted, candidate = None, benchmark.candidate("equal", name, number % 2)
    if kind == "planted":
        model, planted = with_one_slower_node(onnx.load(benchmark.original(name)), number)
        candidate = benchmark.saved("planted", model)
    settings = execnet.Settings.of(threads=1)
    surveys = [survey(Subject.of(str(path), settings)) for path in (benchmark.original(name), candidate)]
    with hog.beside("bursty"):
        (found,) = profile_side_by_side(surveys, only_explaining=True)[1]
    blamed = [(each.name, each.baseline_ms, each.candidate_ms) for each in found.nodes if each.clear]
    is_right = bool(blamed) and blamed[0][0] == planted if planted else not blamed
    return {"right": is_right, "planted": planted, "blamed": blamed[:4], "matched": found.matched_share}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, sets: list[dict]) -> None:
        self._sets = iter(sets)

    def get_next(self) -> dict | None:
        return next(self._sets, None)


def check_accuracy(folder: Path) -> None:
    model = onnx.version_converter.convert_version(real_models.wake_word(folder), 13)
    onnx.save(model, original := folder / "float.onnx")
    draw = np.random.default_rng(0)
    sets = [{model.graph.input[0].name: draw.normal(6, 3, (1, 76, 32, 1)).astype(np.float32)} for _ in range(8)]

    def layers_of(source: Path) -> tuple[Path, execnet.Result]:
        quantization.quantize_static(source, path := folder / "qdq.onnx", Reader(sets), per_channel=True)
        return path, execnet.compare(original, path, data=sets, layers=True, threads=1, tolerance="50%")

    path, result = layers_of(original)
    activations = []
    for each in (path, original):
        qdq_loss_debug.modify_model_output_intermediate_tensors(each, folder / "augmented.onnx")
        activations.append(qdq_loss_debug.collect_activations(str(folder / "augmented.onnx"), Reader(sets)))
    theirs = qdq_loss_debug.compute_activation_error(qdq_loss_debug.create_activation_matching(*activations))
    ours = {each.tensor: each.snr_db for each in result.layers[0].tensors}
    expected = {name: each["xmodel_err"] for name, each in theirs.items() if "xmodel_err" in each}
    gaps = [abs(ours[name] - snr) for name, snr in expected.items() if name in ours]
    print(f"qdq_loss_debug has {len(expected)} tensors, and {len(gaps)} of ours are within {max(gaps):.4f} dB.")
    print("Not under that name in ours:", sorted(expected.keys() - ours.keys()))
    print(f"Matched time: {execnet.profile(original, path, threads=1).explanations[0].matched_share:.1%}")

    convolutions, named_first = [node for node in model.graph.node if node.op_type == "Conv"], 0
    for node in convolutions:
        coarse = onnx.load(original)
        tensor = next(each for each in coarse.graph.initializer if each.name == node.input[1])
        values = numpy_helper.to_array(tensor)
        step = np.abs(values).max() / 2
        tensor.CopyFrom(numpy_helper.from_array((np.round(values / step) * step).astype(np.float32), tensor.name))
        onnx.save(coarse, folder / "coarse.onnx")
        if convolutions.index(node) % 4 == 1:
            worst = max(layers_of(folder / "coarse.onnx")[1].layers[0].tensors, key=lambda each: each.loss_db)
            named_first += worst.node == node.name
    print(f"A coarse layer was named first {named_first} times in {len(convolutions[1::4])}.")


if __name__ == "__main__":
    place, parts = Path(sys.argv[1]).absolute(), sys.argv[2:] or ["time", "accuracy"]
    log = Trials(place)
    if "accuracy" in parts:
        with log.alone():
            check_accuracy(place)
    if "time" in parts:
        planned = dict.fromkeys(product(("planted", "equal"), real_models.MODELS), 5)
        log.run(planned, lambda key, number: time_trial(Benchmark(place), key, number))
        for part in ("planted", "equal"):
            print(f"{part}: right in {sum(each['right'] for each in log.read(part))} of {len(log.read(part))}")
