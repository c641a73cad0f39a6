"""From ExecuteNetwork's flags to a Subject."""

import math
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ..cases import rules
from ..graph import quantization
from ..graph.model_file import ModelFile
from ..measuring.subject import Subject
from ..runtimes import for_file, onnx, open_model
from ..settings import MAX_IN_FLIGHT, MAX_THREADS, Settings
from ..sources.locate import locate, short_name
from ..support import files
from ..support.errors import UsageError
from ..tensors import dtypes
from ..tensors.spec import Spec, Values, parse_shape, shape_flag
from ..workload.datum import Datum
from . import backends, tensor_files, tflite
from .command_line import Given, no_effect

_FAST_MATH = "mlas.enable_gemm_fastmath_arm64_bfloat16=1"


class Translation:
    """Refuses, before anything runs, what could not be carried out."""

    def __init__(self, given: Given, say: Callable[[str], None]) -> None:
        self._given, self._say = given, say
        self._refuse_missing_data()
        self.original = locate(given["model-path"])
        self.is_tflite = tflite.is_tflite(given)
        # A number makes the tensors keep their own names, which are the ones that ExecuteNetwork knows.
        self._subgraph = str(given.get("subgraph-number", 0)) if self.is_tflite else None
        self.model = self._open_model()
        self.signature = self.model.graph or for_file(self.model.path).signature(self.model.path, Settings())
        self.inputs = self._inputs()
        self.outputs = self._outputs()
        self._shapes = self._read_shapes()
        self._quantizes = self._is_honoured("quantize-input", quantization.of_input, [s.name for s in self.inputs])
        self.dequantizes = self._is_honoured("dequantize-output", quantization.of_output, self.outputs)
        if self.is_tflite:
            outputs = self.signature.outputs
            fetched = [spec for name in given.get("output-name", ()) for spec in outputs if spec.name == name]
            tflite.check_types(given, "input-type", self.inputs, is_converted=self._quantizes)
            tflite.check_types(given, "output-type", fetched or outputs, is_converted=self.dequantizes)
        self._sets = self._read_sets()
        self._options = self._load_options() | self._data_options() | self._math_options()

    def _refuse_missing_data(self) -> None:
        if missing := [name for name in self._given.get("input-tensor-data", ()) if not locate(name).is_file()]:
            for name in missing:
                cause = "is not a regular file" if Path(name).exists() else "does not exist"
                print(f"Given file path {name!r} {cause}", file=sys.stderr)
            raise UsageError("One or more input data file paths are not valid.")

    def _open_model(self) -> ModelFile:
        source, path = self._given["model-path"], self.original
        named_format = self._given.get("model-format", "")
        if self.is_tflite and named_format and not re.search("tflite.*bin", named_format):
            raise UsageError(f"{source} is a .tflite model, so its format is tflite-binary, and not {named_format}.")
        if re.search("onnx.*te?xt", named_format):
            path = onnx.from_text(path, files.scratch_folder())
        model = open_model(source, path, self._subgraph)
        self.original_files = model.files
        if self._given.get("fp16-turbo-mode") and not self.is_tflite:
            return open_model(source, onnx.to_float16(model, files.scratch_folder()))
        return model

    def _clash(self, message: str) -> UsageError:
        self._say(f"Error: {message}")
        return UsageError(message)

    def _inputs(self) -> list[Spec]:
        specs = {spec.name: spec for spec in self.signature.inputs}
        names = self._given.get("input-name") or list(specs)
        if len(names) != len(specs):
            raise self._clash("Number of input names does not match number of inputs")
        if stranger := next((name for name in names if name not in specs), None):
            raise self._clash(f"Input with inputName: {stranger} not found.")
        return [specs[name] for name in names]

    def _outputs(self) -> list[str]:
        names = self._given.get("output-name") or sorted((spec.name for spec in self.signature.outputs), key=str.encode)
        for flag in ("write-outputs-to-file", "compare-output"):
            if (count := len(self._given.get(flag, ()))) % len(names):
                raise self._clash(
                    f"Number of output files: {count}, not compatible with number of outputs: {len(names)}"
                )
        return names

    def _read_shapes(self) -> dict[str, tuple[int, ...]]:
        texts = [text for text in re.split("[:;]", self._given.get("input-tensor-shape", "")) if text.strip()]
        if texts and len(texts) != len(self._given.get("input-name", ())):
            raise UsageError("input-name and input-tensor-shape must have the same amount of elements. ")
        try:
            return {spec.name: parse_shape(text) for spec, text in zip(self.inputs, texts, strict=False)}
        except ValueError:
            raise UsageError("Bad value for 'input-tensor-shape': expected sizes such as 1,3,224,224:1,10.") from None

    def _is_honoured(self, flag: str, find: Callable[..., object], names: Sequence[str]) -> bool:
        """Scripts give -q and -l to float models too, so these only warn."""
        if flag not in self._given:
            return False
        if flag == "quantize-input" and "input-tensor-data" not in self._given:
            self._say(no_effect(flag, "There is no input data."))
        elif not any(find(self.model.flow, name) for name in names):
            self._say(no_effect(flag, "The graph has no scale and zero point for those tensors."))
        else:
            return True
        return False

    def _read_sets(self) -> list[Values]:
        paths, width = [*map(locate, self._given.get("input-tensor-data", ()))], len(self.inputs)
        if not paths:
            self._say("Warning: No input files provided, input tensors will be filled with 0s.")
            return []
        if not width or len(paths) % width:
            raise self._clash(f"Number of input files: {len(paths)} not compatible with number of inputs: {width}")
        return [
            {spec.name: self._datum(path, spec) for spec, path in zip(self.inputs, paths[at:], strict=False)}
            for at in range(0, len(paths), width)
        ]

    def _datum(self, path: Path, spec: Spec) -> Datum:
        quantized = self._quantizes and quantization.of_input(self.model.flow, spec.name)
        values = tensor_files.read_input(path, spec, self._say, floating=bool(quantized) or dtypes.is_float(spec.dtype))
        shape = self._shapes.get(spec.name, spec.shape if spec.is_static else None)
        if shape is None or not spec.is_numeric_tensor:
            if not tensor_files.flat(values).size:
                raise UsageError(f"{path} holds no numbers.")
            return Datum(str(path), values, shaped=getattr(values, "ndim", 0) > 1)
        if values.size != (needed := math.prod(map(int, shape))):  # type: ignore[arg-type]
            raise self._clash(
                f'Number of elements: {values.size} in file "{path}" does not match number of elements: {needed} '
                f'for input "{spec.name}".'
            )
        return Datum(str(path), values.reshape(shape))

    def _load_options(self) -> dict[str, object]:
        given = self._given
        total, at_once = given.get("iterations", 1), given.get("simultaneous-iterations", 1)
        if at_once > 1 and given.get("iterations", at_once) != at_once:
            self._say(no_effect("iterations", "'simultaneous-iterations' sets the number."))
        self.iterations: int = at_once if at_once > 1 else total
        options = {"iterations": self.iterations, "threshold-time": given.get("threshold-time")}
        # The original starts or queues every inference at once.
        if workers := given.get("thread-pool-size"):
            return options | {"workers": workers, "simultaneous-iterations": min(self.iterations, MAX_IN_FLIGHT)}
        if given.get("concurrent") or at_once > 1:
            return options | {"simultaneous-iterations": min(self.iterations, MAX_THREADS)}
        return options

    def _data_options(self) -> dict[str, object]:
        return {
            "input-tensor-shape": [f"{name}={shape_flag(shape)}" for name, shape in self._shapes.items()],
            "output-name": self.outputs,
            "signature": self._subgraph,
            "fill": None if self._sets else "zeros",
            "quantize-input": self._quantizes,
            "dequantize-output": self.dequantizes,
            "do-not-print-output": True,  # the transcript prints them, whole
        }

    def _math_options(self) -> dict[str, object]:
        if "enable-fast-math" not in self._given or self.is_tflite:
            return {}
        if platform.machine().lower() in ("aarch64", "arm64"):
            return {"session-config": _FAST_MATH}
        self._say(no_effect("enable-fast-math", "The runtime has such kernels only on Arm64."))
        return {}

    def subject(self, backend_names: Sequence[str] | None) -> Subject:
        """With no backends, it runs on the plain TensorFlow Lite interpreter."""
        plugins, threads = self._given.get("dynamic-backends-path") or None, self._given.get("number-of-threads", 0)
        if backend_names is None:
            chosen = tflite.PLAIN_INTERPRETER
        elif self.is_tflite:
            chosen = tflite.options_for(self._given, backend_names, self._say)
        else:
            chosen = backends.options_for(backend_names, self._say, plugins=bool(plugins))
        if threads not in (0, chosen.get("number-of-threads", threads)):
            self._say(no_effect("number-of-threads", "CpuRef has one thread."))
        options = self._options | {"dynamic-backends-path": plugins, "number-of-threads": threads} | chosen
        settings = Settings().updated(options)
        rules.check("run", [settings])
        return Subject(short_name(self.model.source), self.model.source, self.model.path, settings, self._sets)
