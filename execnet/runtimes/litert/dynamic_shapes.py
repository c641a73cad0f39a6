"""Outputs whose shapes are known only at run time. LiteRT's C API wants every output's buffer before it runs."""

import os
from pathlib import Path

import numpy as np

from ...settings import Settings
from ...support.errors import ExecnetError
from ..bound import Workload
from . import library, reader
from .python_engine import Session


def has_late_outputs(path: Path, workload: Workload, settings: Settings) -> bool:
    """LiteRT gives such an output no memory until it runs. Without a delegate, asking packs no weights."""
    plain = settings.updated({"compute": "cpu", "log-severity": None})
    try:
        session = Session(path, plain, 1, workload.subgraph)
        session.allocate({spec.index: workload.sets[workload.first_set][spec.name] for spec in workload.inputs})
    except ExecnetError:
        return False  # the real load reports it
    if not workload.subgraph:  # the interpreter lists only the first subgraph's, and the workload only those of -o
        return not all(map(session.has_memory, session.inner.OutputIndices().tolist()))
    outputs = reader.read(path, settings.session.signature).graph.outputs
    return not all(session.has_memory(spec.index) for spec in outputs)


def without_outputs(path: Path, subgraph: int, folder: Path) -> Path:
    """A copy that does the same work. A RANK node reads each former output, so that XNNPACK still computes it."""
    schema, data = library.schema(), path.read_bytes()
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:  # its weights lie behind the flatbuffer
            buffer.data, buffer.offset, buffer.size = np.frombuffer(data, np.uint8, buffer.size, buffer.offset), 0, 0
    body, rank = model.subgraphs[subgraph], schema.BuiltinOperator.RANK
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=rank, builtinCode=rank))
    for output in body.outputs:
        body.operators.append(schema.OperatorT(len(model.operatorCodes) - 1, [output], [len(body.tensors)]))
        body.tensors.append(schema.TensorT(shape=[], type=schema.TensorType.INT32, name=f"rank of {output}"))
    body.outputs = []
    for signature in model.signatureDefs or ():
        if signature.subgraphIndex == subgraph:
            signature.outputs = []
    builder = schema.flatbuffers.Builder(len(data))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    copy = folder / f"profiled-{os.getpid()}.tflite"
    copy.write_bytes(builder.Output())
    return copy
