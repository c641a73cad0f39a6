"""What turns one model into another. Each step is Python text, so the script in the report is the code that ran."""

import math
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..graph.structure import Graph, Node

_WIDTH = 110
_FIRST_PER_CHANNEL_OPSET = 13


@dataclass(frozen=True)
class Step:
    imports: str
    code: str
    """It reads the file `SOURCE`, and writes the file `target`."""
    quantizes: tuple[str, ...] = ()
    """Operators. It leaves those in float whose names are in the list `keep`."""
    calibrates: bool = False
    """It reads the range of each tensor from the JSON file `ranges`."""

    def nodes_in(self, graph: Graph) -> list[Node]:
        """Those that it quantizes and that can be left in float, in the graph's order."""

        def has_float_weights(node: Node) -> bool:
            constants = (graph.constants.get(name) for name in node.inputs)
            return any(each and each.dtype == "float32" and len(each.shape) > 1 for each in constants)

        nodes = (node for node in graph.nodes if node.op in self.quantizes and not node.is_nested)
        return [node for node in nodes if self.calibrates or has_float_weights(node)]


SLIM = Step(
    "import onnxslim",
    # The quantizers take a MatMul as it is, but not the Gemm between two Reshapes that would replace it.
    'onnx.save(onnxslim.slim(onnx.load(SOURCE), skip_fusion_patterns=["FusionGemm"]), target)',
)
FLOAT16 = Step(
    "from onnxruntime.transformers.float16 import convert_float_to_float16",
    "onnx.save(convert_float_to_float16(onnx.load(SOURCE), keep_io_types=True), target)",
)
_NAMING = Step(
    "",
    """\
model = onnx.load(SOURCE)
for number, node in enumerate(model.graph.node):
    node.name = node.name or f"unnamed_{number}"
onnx.save(model, target)""",
)
_NEWER_OPSET = Step(
    "", f"onnx.save(onnx.version_converter.convert_version(onnx.load(SOURCE), {_FIRST_PER_CHANNEL_OPSET}), target)"
)


def fusion(model_type: str) -> Step:
    return Step(
        "from onnxruntime.transformers.optimizer import optimize_model",
        f"optimize_model(onnx.load(SOURCE), {model_type!r}, opt_level=0).save_model_to_file(target)",
    )


# Both of the next two use reduce_range. An x86 CPU without VNNI overflows on weights of 8 bits, so a model with those
# could hold its limits here and break them on the next machine.
def dynamic_int8(*operators: str) -> Step:
    # This quantizer splits a Gemm, and gives the product another name.
    kept = 'keep + [f"{name}_MatMul" for name in keep]'
    return Step(
        "from onnxruntime.quantization import quantize_dynamic",
        f"""\
quantize_dynamic(
    onnx.load(SOURCE), target, {[each for each in operators if each != "Gemm"]}, per_channel=True, reduce_range=True,
    nodes_to_exclude={kept},
    extra_options={{"DefaultTensorType": onnx.TensorProto.FLOAT}},
)""",
        quantizes=operators,
    )


def static_int8(operators: tuple[str, ...], between: tuple[str, ...]) -> Step:
    """The operators `between` the others are quantized with the one before them, so that the values stay integers."""
    return Step(
        """\
import json
import numpy
from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
from onnxruntime.quantization.calibrate import TensorsData""",
        f"""\
model = onnx.shape_inference.infer_shapes(onnx.load(SOURCE))
heavy, light = {list(operators)}, {list(between)}
floats, is_float = [], True
for node in model.graph.node:
    is_float = node.name in keep if node.op_type in heavy else is_float
    floats += [node.name] if is_float else []
with open(ranges) as file:
    seen = {{name: (numpy.float32([low]), numpy.float32([high])) for name, (low, high) in json.load(file).items()}}
quantizer = QDQQuantizer(
    model, per_channel=True, reduce_range=True, weight_qType=QuantType.QInt8, activation_qType=QuantType.QUInt8,
    tensors_range=TensorsData(CalibrationMethod.MinMax, seen), nodes_to_quantize=[], nodes_to_exclude=floats,
    op_types_to_quantize=heavy + light, extra_options={{}},
)
onnx.save(quantizer.quantize_model(), target)""",
        quantizes=operators,
        calibrates=True,
    )


def blocks_of(bits: int, size: int) -> Step:
    return Step(
        "from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer",
        f"""\
quantizer = MatMulNBitsQuantizer(
    onnx.load(SOURCE), bits={bits}, block_size={size}, is_symmetric=True, accuracy_level=4, nodes_to_exclude=keep
)
quantizer.process()
quantizer.model.save_model_to_file(target)""",
        quantizes=("MatMul",),
    )


def weights_of(node: Node, graph: Graph) -> int:
    return sum(math.prod(graph.constants[name].shape) for name in node.inputs if name in graph.constants)


def preparing(step: Step, graph: Graph) -> list[Step]:
    """What must be done to this graph before the step can be."""
    steps = []
    if step.calibrates and graph.opsets.get("ai.onnx", 0) < _FIRST_PER_CHANNEL_OPSET:
        steps.append(_NEWER_OPSET)
    named = graph.nodes if step.calibrates else step.nodes_in(graph)
    if steps or not all(node.name or node.op == "Constant" for node in named):
        steps.append(_NAMING)
    return steps


def script(steps: Sequence[Step], keep: Collection[str], source: str, target: str, ranges: str = "") -> str:
    imports = {line for step in steps for line in ("import onnx", *step.imports.splitlines())}
    lines = sorted(imports, key=lambda line: (line.startswith("from"), line))
    lines += ["", f"source, target = {source!r}, {target!r}"]
    if any(step.calibrates for step in steps):
        lines.append(f"ranges = {ranges!r}")
    if any(step.quantizes for step in steps):
        lines += _list_of_names(keep)
    for place, step in enumerate(steps):
        lines.append(step.code.replace("SOURCE", "target" if place else "source"))
    return "\n".join(lines)


def _list_of_names(names: Collection[str]) -> list[str]:
    if not names:
        return ["keep = []"]
    # A name must not be broken at a space of its own.
    words = " ".join(repr(name).replace(" ", "\\x20") + "," for name in names)
    rows = textwrap.wrap(words, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return ["keep = [  # these stay in float", *(f"    {row}" for row in rows), "]"]
