"""A model of several files under the profiler, and as plain Python."""

from collections.abc import Mapping
from dataclasses import replace

from ...graph.decoder import Decoder
from ...graph.parts import EMBEDDING, ENCODER, FIRST_DECODER
from ..interface import PlainCode
from ..traces import Trace


def joined(traces: Mapping[str, tuple[int, Trace]], runs: int) -> Trace:
    """One trace, in which an inference is a sequence of this many runs.

    Each part's comes with the µs at which it began. The decoder's role is empty, and its kernels keep their names.
    """
    spans = sorted((began + start, length) for began, trace in traces.values() for start, length in trace.inferences)
    sequences = [
        (spans[at][0], sum(spans[at + runs - 1]) - spans[at][0]) for at in range(0, len(spans) - runs + 1, runs)
    ]
    kernels = [
        replace(kernel, name=f"{role}: {kernel.name}" if role else kernel.name, start=began + kernel.start)
        for role, (began, trace) in traces.items()
        for kernel in trace.kernels
    ]
    return traces[""][1]._replace(inferences=sequences, kernels=kernels)


def with_parts(code: PlainCode, decoder: Decoder) -> PlainCode:
    """It loads every part, and runs those that lead to the first logits. `feeds` holds each one's own, by role."""
    paths = {role: str(path) for role, path in decoder.parts.items()}
    load = f"parts = {{role: ort.InferenceSession(path, options) for role, path in {paths!r}.items()}}"
    lines = ["fed = feeds['']"]
    if ENCODER in paths:
        lines += [
            f"encoder, known = parts[{ENCODER!r}], feeds[{ENCODER!r}]",
            "known |= zip([each.name for each in encoder.get_outputs()], encoder.run(None, known))",
            f"fed |= {{name: known[source] for name, source in {decoder.from_encoder!r}.items()}}",
        ]
    if embedding := decoder.embedding:
        inputs = f"feeds[{EMBEDDING!r}] | {{{decoder.tokens!r}: fed[{decoder.tokens!r}]}}"
        lines.append(f"fed[{embedding.target!r}] = parts[{EMBEDDING!r}].run([{embedding.output!r}], {inputs})[0]")
    lines += [
        f"first = parts.get({FIRST_DECODER!r}, session)",
        "first.run(names, {each.name: fed[each.name] for each in first.get_inputs()})",
    ]
    return code._replace(load=f"{code.load}\n{load}", run="\n".join(lines))
