"""One ExecuteNetwork command, from its parsed flags to its exit code."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from ..graph.dot import dot
from ..measuring.subject import Subject
from ..process.child import where_it_must_run
from ..report.blocks import printable
from ..running.run import run
from ..running.runner import Ran
from ..runtimes import for_file, litert, onnx, open_model
from ..runtimes.threads import ThreadPlan
from ..settings import Settings
from ..sources.locate import locate
from ..support import clock, files
from ..support.errors import UsageError, WriteError
from ..tensors.compare import difference, tolerance_for
from ..tensors.folders import file_stems
from ..tensors.spec import Value, Values
from . import tensor_files, tflite
from .command_line import Given
from .transcript import Transcript, layer_line, outputs_by_id
from .translation import Translation

_MAX_INFERENCES = 1_000_000
_PROFILING = ("event-based-profiling", "output-network-details", "output-network-details-only")


class Execution:
    def __init__(self, given: Given, write: Callable[[Iterable[str]], None]) -> None:
        self._given, self._write = given, write
        self._paths: list[str] = given.get("write-outputs-to-file", [])
        self._failed = False
        began = clock.now_ns()
        (litert.LiteRt() if tflite.is_tflite(given) else onnx.OnnxRuntime()).import_library()
        self._import_ms = clock.seconds_since(began) * 1e3
        self._translation = Translation(given, self._say)
        self._check_files()

    def _say(self, line: str) -> None:
        self._write([printable(line)])

    def _check_files(self) -> None:
        if self._translation.iterations > _MAX_INFERENCES:
            raise UsageError(
                f"Every inference is printed, and the limit is {_MAX_INFERENCES:,}. For more, use execnet bench."
            )
        for path in self._paths:
            try:
                files.check_writable(Path(path))
            except WriteError as error:
                raise WriteError(f"Output Tensor File: {path} could not be opened! {error}") from None
        references = self._given.get("compare-output", ())
        if missing := [path for path in references if path not in self._paths and not os.path.isfile(path)]:
            raise UsageError(f"The following file(s) to compare could not be found: {' '.join(missing)} ")
        original = self._translation.original
        outputs = [("-w", Path(path)) for path in self._paths]
        if self._given.keys() & {"visualize-optimized-model", "serialize-to-armnn"}:
            outputs.append(("-v", original.with_suffix(".dot")))
        if "serialize-to-armnn" in self._given:
            optimized = original.with_name(f"{original.stem}.optimized.onnx")
            outputs += [("--serialize-to-armnn", Path(name)) for name in (optimized, f"{optimized}.data")]
        inputs = [original, *self._translation.original_files, *map(locate, self._given.get("input-tensor-data", ()))]
        files.refuse_overwriting(outputs, [*inputs, *(Path(path) for path in references if os.path.isfile(path))])
        if own := [path for path in references if path in self._paths]:
            _warn(f"-C compares {own[0]} with the very outputs that -w writes to it, so it cannot fail.")

    def carry_out(self) -> int:
        given = self._given
        subject = self._translation.subject(given["compute"])
        others = [self._translation.subject(names)] if (names := given.get("compare-output-with-backend")) else []
        if "compare-with-tflite" in given:
            others.append(self._translation.subject(None))
        if given.keys() & {"visualize-optimized-model", "serialize-to-armnn"}:
            self._save_graph(subject)
        if "serialize-to-armnn" in given:
            return 0
        outputs = self._run(subject, first=True)
        if outputs:
            for other in others:
                self._compare_with(outputs, self._run(other, first=False))
        if "compare-output" in given and outputs:
            self._compare_with_files(outputs, given["compare-output"])
        return int(self._failed)

    def _run(self, subject: Subject, *, first: bool) -> dict[int, Values]:
        """Only the first run writes files: they hold what -c gave."""
        ran = run([subject], retain=True)
        if not ran.result.runs:
            raise KeyboardInterrupt
        outputs, paths = outputs_by_id(ran), self._paths if first else []
        for at, (name, value) in _by_file(outputs, len(paths)).items():
            tensor_files.write_output(Path(paths[at]), name, value, bare=self._given.get("tflite-executor") == "tflite")
        threshold_ms, printing = subject.settings.limits.threshold_time, "do-not-print-output" not in self._given
        transcript = Transcript(self._translation, ran, threshold_ms, printing, paths)
        self._write(transcript.opening(self._import_ms if first else 0.0, generated=not subject.given))
        whole = first and ran.result.complete and not ran.result.errors
        if whole and self._given.keys() & {"print-intermediate-layers", "print-intermediate-layers-to-file"}:
            self._show_layers(subject, ran)
        self._write(transcript.inferences())
        if whole and self._given.keys() & set(_PROFILING):
            self._show_profile(subject, ran)
        self._write([transcript.shutdown(), *(printable(f"Fatal: {each.message}") for each in ran.result.errors)])
        for warning in ran.result.warnings:
            _warn(warning)
        if not (ran.result.complete or ran.result.errors):
            raise KeyboardInterrupt
        self._failed |= bool(ran.result.exit_code)
        return outputs

    def _save_graph(self, subject: Subject) -> None:
        original = self._translation.original
        kept = "serialize-to-armnn" in self._given
        if self._translation.is_tflite:
            if kept:
                raise UsageError("LiteRT cannot save an optimized model. For a picture of the graph, use -v.")
            files.write_text(original.with_suffix(".dot"), dot(self._translation.signature))
            return
        optimized = (original.parent if kept else files.scratch_folder()) / f"{original.stem}.optimized.onnx"
        for path in (optimized, original.with_suffix(".dot")):
            files.check_writable(path)
        where_it_must_run(subject.settings, _save_optimized, subject, optimized)
        graph = open_model(str(optimized), optimized).graph
        assert graph
        files.write_text(original.with_suffix(".dot"), dot(graph))

    def _show_layers(self, subject: Subject, ran: Ran) -> None:
        """Those of the last inference go into files, which each inference of the original overwrites."""
        model, count = self._translation.model, self._translation.iterations
        printing = "print-intermediate-layers" in self._given

        @lru_cache(1)
        def layers(input_set: int) -> list[onnx.Layer]:
            inputs = ran.inputs[input_set]
            if self._translation.is_tflite:
                return _layers_by_probe(subject, inputs)
            return where_it_must_run(subject.settings, onnx.layer_outputs, model, subject.settings, inputs)

        if printing:
            for input_set in range(min(count, len(ran.inputs))):
                self._write(layer_line(number, *layer) for number, layer in enumerate(layers(input_set)))
        if "print-intermediate-layers-to-file" in self._given:
            _write_layers(layers((count - 1) % len(ran.inputs)))

    def _show_profile(self, subject: Subject, ran: Ran) -> None:
        from ..profiling.profile import add_profiles
        from ..report import plain, profiles

        add_profiles(ran.result, [subject])
        if found := ran.result.runs[0].profile:
            self._write([*plain.lines(profiles.profile(found, listed=len(found.nodes))), ""])

    def _report_error(self, error: float) -> None:
        self._write([f"Byte level root mean square error: {error:g}"])

    def _compare_with(self, ours: dict[int, Values], theirs: dict[int, Values]) -> None:
        """For each output, the worst over the inferences."""
        flat, both = tensor_files.flat, ours.keys() & theirs.keys()
        pairs = {(id(ours[number]), id(theirs[number])): (ours[number], theirs[number]) for number in both}.values()
        if pairs:
            for name in self._translation.outputs:
                flattened = [(flat(a[name]), flat(b[name])) for a, b in pairs]
                worst = max(flattened, key=lambda pair: tensor_files.byte_level_error(*pair))
                self._report_error(tensor_files.byte_level_error(*worst))
                _warn_of_differences(name, *worst, "the other backend's")

    def _compare_with_files(self, outputs: dict[int, Values], paths: Sequence[str]) -> None:
        by_file = _by_file(outputs, len(paths))
        if len(by_file) < len(paths):
            raise UsageError(f"There are {len(paths)} files to compare, and only {len(by_file)} outputs. Raise -I.")
        for at, (name, value) in sorted(by_file.items()):
            ours = tensor_files.flat(value)
            reference = tensor_files.read_reference(Path(paths[at]), name, ours)
            error = tensor_files.byte_level_error(ours, reference)
            _warn_of_differences(name, ours, reference, paths[at])
            self._report_error(error)
            self._failed |= error >= 1  # the original exits with the error, cut to a whole number


def _warn(message: str) -> None:
    """Our own warnings go to stderr, away from the scripts that read stdout."""
    print(f"Warning: {printable(message)}", file=sys.stderr)


def _warn_of_differences(name: str, ours: Value, theirs: Value, other: str) -> None:
    """The byte-level error is an average, in which a few wrong values vanish."""
    usual = Settings().outputs
    found = difference(ours, theirs, usual.rtol, tolerance_for(ours, theirs, usual.atol), by_row=False)
    if found.mismatches:
        _warn(
            f"{found.mismatches:,} of the {found.count:,} values of '{name}' differ from {other}, worst {found.worst}."
        )
    elif not found.finite:
        _warn(f"'{name}' has no finite value, so comparing it with {other} shows nothing.")


def _save_optimized(subject: Subject, target: Path) -> None:
    runtime = for_file(subject.path)
    runtime.prepare(subject.settings, ThreadPlan(1))
    runtime.save_optimized(open_model(subject.source, subject.path), subject.settings, target)


def _layers_by_probe(subject: Subject, inputs: Values) -> list[onnx.Layer]:
    model = subject.open()
    assert model.graph
    places = {name: (node.name, slot) for node in model.graph.nodes for slot, name in enumerate(node.outputs)}
    probe = for_file(subject.path).probe(model, subject.settings)
    probe.expose(list(places))
    return [onnx.Layer(*places[name], value) for name, value in probe.run(inputs).items()]


def _by_file(outputs: dict[int, Values], count: int) -> dict[int, tuple[str, Value]]:
    """What each of `count` files stands for: the last output that goes to it."""
    return {
        tensor_files.file_index(number, at, len(values), count): output
        for number, values in (outputs.items() if count else ())
        for at, output in enumerate(values.items())
    }


def _write_layers(layers: Sequence[onnx.Layer]) -> None:
    folder = Path(tempfile.gettempdir(), "ArmNNIntermediateLayerOutputs")
    files.check_writable(folder, folder=True)
    folder.mkdir(exist_ok=True)
    if hasattr(os, "getuid") and folder.lstat().st_uid != os.getuid():
        raise WriteError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    names: dict[str, None] = {}
    for number, layer in enumerate(layers):
        names[f"{layer.name}.{number}" if layer.name in names else layer.name] = None
    for number, (stem, layer) in enumerate(zip(file_stems(names).values(), layers, strict=True)):
        files.write_text(folder / f"{stem}.numpy", layer_line(number, *layer) + "\n")
    print(f"Info: The outputs of {len(layers)} layers are in {folder}", file=sys.stderr)
