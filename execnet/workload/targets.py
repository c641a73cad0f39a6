"""The tensors that some data is for, and which of them each value of a record belongs to."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..results.notices import Note
from ..support.errors import UsageError
from ..tensors import cells, dtypes, formats, tables
from ..tensors.spec import Spec, Value, Values
from .datum import DataSet, Datum
from .names import unknown


@dataclass
class Targets:
    specs: dict[str, Spec]
    order: Sequence[str]
    """Those that unnamed files stand for."""
    role: str
    """'input' or 'output'."""
    note: Note
    given_otherwise: set[str] = field(default_factory=set)
    """Those that a table need not have."""

    @property
    def needed(self) -> list[str]:
        return [name for name in self.order if name not in self.given_otherwise and self.role == "input"]

    def with_names(self, record: object, origin: str) -> Values:
        """Where only one tensor is needed, a record may be its bare value."""
        names = self.order if len(self.order) == 1 else self.needed
        if isinstance(record, Mapping):
            is_a_map = len(names) == 1 and "map" in self.specs[names[0]].containers and names[0] not in record
            if not is_a_map:
                return dict(record)
        if len(names) != 1:
            raise UsageError(f"{origin} does not name its values. Give an object with: {', '.join(self.order)}.")
        return {names[0]: record}

    def record(self, values: Values, origin: str) -> DataSet:
        """A record may spell the names in its own way, and hold more, as long as it has all that is needed."""
        names = self.names_for(values)
        missing = [name for name in self.needed if name not in names.values()]
        left = [key for key, name in names.items() if name is None]
        if missing and 0 < len(left) < len(names):
            raise UsageError(
                f"{origin} has {tables.quoted(left)}, but no value for {tables.quoted(missing)}. "
                f"Add it, or give --fill {missing[0]}=VALUE."
            )
        if not self.needed or missing:
            return self.named(values, origin)
        tables.note_unused(self.note, origin, left)
        return self.named({name: values[key] for key, name in names.items() if name is not None}, origin)

    def names_for(self, keys: Collection[str]) -> dict[str, str | None]:
        """The tensor that each of a record's keys stands for."""
        own = {tables.folded(name): name for name in self.specs if name not in keys}
        return {key: key if key in self.specs else own.pop(tables.folded(key), None) for key in keys}

    def named(self, values: dict[str, Value], origin: str) -> DataSet:
        for name in values:
            if name not in self.specs:
                raise unknown(name, self.specs, self.role, origin)
        return {
            name: value if isinstance(value, Datum) else Datum(origin, self.value(value, self.specs[name], origin))
            for name, value in values.items()
        }

    def value(self, value: Value, spec: Spec, origin: str) -> Value:
        if isinstance(value, str) and spec.is_numeric_tensor and "," not in value:  # a cell, as exporters quote it
            if value.strip().lower() in cells.MISSING:
                value = None
            elif (number := cells.number_in(value.strip())) is not None:
                value = number
        if value is None and tables.width_of(spec) == 1 and (dtypes.is_float(spec.dtype) or spec.dtype == "string"):
            value = "" if spec.dtype == "string" else math.nan
            self.note(
                "missing-values", f"{origin}: read a null in '{spec.name}' as {'empty text' if value == '' else 'NaN'}."
            )
        return formats.from_plain(value, spec, origin)
