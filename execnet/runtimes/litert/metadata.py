"""The mean and deviation in a model's TFLITE_METADATA, which is a flatbuffer of its own inside the model's."""

import struct
from typing import Any

# The slots of the fields, in metadata_schema.fbs.
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_KIND, _OPTIONS, _MEAN, _STD = 0, 1, 0, 1
_NORMALIZATION = 1

Normalization = tuple[tuple[float, ...], tuple[float, ...]]


def normalizations(model: Any, subgraph: int) -> dict[int, Normalization]:
    """By the input's place among the subgraph's inputs."""
    from flatbuffers.table import Table  # type: ignore[import-untyped]

    entries = (model.Metadata(at) for at in range(model.MetadataLength()))
    if (entry := next((each for each in entries if each.Name() == b"TFLITE_METADATA"), None)) is None:
        return {}
    if not (buffer := model.Buffers(entry.Buffer())).DataLength():
        return {}
    data = buffer.DataAsNumpy().tobytes()

    def field(table: Any, slot: int) -> int:
        return int(table.Offset(4 + 2 * slot))

    def vector(table: Any, slot: int) -> range:
        """Where its items lie. Each takes four bytes."""
        if not (at := field(table, slot)):
            return range(0)
        return range(table.Vector(at), table.Vector(at) + 4 * table.VectorLen(at), 4)

    def tables(table: Any, slot: int) -> list[Any]:
        return [Table(data, table.Indirect(at)) for at in vector(table, slot)]

    def floats(table: Any, slot: int) -> tuple[float, ...]:
        return tuple(struct.unpack_from("<f", data, at)[0] for at in vector(table, slot))

    found = {}
    for body in tables(Table(data, struct.unpack_from("<I", data)[0]), _SUBGRAPHS)[subgraph : subgraph + 1]:
        for place, tensor in enumerate(tables(body, _INPUTS)):
            for unit in tables(tensor, _PROCESS_UNITS):
                if field(unit, _KIND) and data[unit.Pos + field(unit, _KIND)] == _NORMALIZATION:
                    options = Table(data, unit.Indirect(unit.Pos + field(unit, _OPTIONS)))
                    found[place] = floats(options, _MEAN), floats(options, _STD)
    return found
