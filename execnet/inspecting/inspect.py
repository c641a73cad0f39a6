"""`inspect`: what a model takes and gives. It runs nothing."""

from ..graph import quantization
from ..measuring.loaded_model import LoadedModel
from ..measuring.subject import Subject
from ..results.findings import Inspection, Port
from ..settings import words_of_options
from ..tensors.spec import Spec
from ..workload.lazy import Reading
from ..workload.workload import GENERATED


def inspect(subject: Subject) -> Inspection:
    model = LoadedModel(subject, reading=Reading.IN_TURN)
    signature, flow, record = model.signature, model.file.flow, model.file.record()
    planned = {each.name: each.shape for each in model.workload.records()}
    given = {each.name: each.source for each in model.workload.records() if each.source != GENERATED}

    def port(spec: Spec, is_input: bool) -> Port:
        found = (quantization.of_input if is_input else quantization.of_output)(flow, spec.name)
        scaled = ""
        if found:
            one = f"scale {found.scale.flat[0]:.6g}, zero point {found.zero_point.flat[0]}"
            scaled = one if found.scale.size == 1 else f"{found.scale.size} scales along axis {found.axis}"
        shape = None if spec.shape is None else list(spec.shape)
        if not is_input:
            return Port(spec.name, spec.type_name, shape, None, scaled)
        return Port(spec.name, spec.type_name, shape, planned[spec.name], scaled, given.get(spec.name, ""))

    return Inspection(
        name=subject.name,
        source=subject.source,
        sha256=record.sha256,
        bytes=record.bytes,
        inputs=[port(spec, True) for spec in model.workload.inputs],
        outputs=[port(spec, False) for spec in model.workload.outputs],
        guesses=words_of_options(model.workload.guesses),
        feeds=model.planner.feed_hint() if model.planner else [],
        metadata=signature.metadata,
        opsets=signature.opsets,
        operators=dict(signature.operators.most_common()),
        parameters=signature.parameters if flow else None,
        external_files=sorted(signature.external_files),
    )
