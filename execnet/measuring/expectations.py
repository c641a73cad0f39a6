"""--expect and --check-consistency: whether the outputs are the right ones."""

from dataclasses import dataclass

import numpy as np

from ..results import Check
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import dtypes
from ..tensors.compare import difference
from ..tensors.spec import Spec, Values
from ..workload.data import DataReader, DataSet
from .loaded_model import LoadedModel


@dataclass
class _Tally:
    checked: int = 0
    wrong: int = 0
    first_wrong: str = ""


class Expectations:
    def __init__(self, model: LoadedModel) -> None:
        self._model, self._options = model, model.settings.outputs
        self._tallies: dict[str, _Tally] = {}
        self._references: dict[tuple[int, int], tuple[int, Values]] = {}
        self._expected: list[DataSet] | None = None
        # What a post-processing function returns is known only once it has run.
        if self._options.expect and not self._options.postprocess:
            self._read(model.signature.outputs, model.workload.shown)

    def _read(self, specs: list[Spec], shown: list[str]) -> list[DataSet]:
        workload = self._model.workload
        expected = DataReader(specs, shown, "output", "--expect", self._model.warnings.append).read(
            self._options.expect
        )
        needed, what = (workload.steps or 1, "step") if workload.feedback else (len(workload.sets), "input set")
        if len(expected) not in (1, needed):
            raise UsageError(
                f"--expect has {counted(len(expected), 'set')} for {counted(needed, what)}. Give one for each."
            )
        if not all(each.keys() & set(shown) for each in expected):
            raise UsageError(f"--expect holds none of the outputs that are fetched ({', '.join(shown)}).")
        if unchecked := [name for name in shown if name not in expected[0]]:
            self._model.warnings.append(f"--expect has no value for {', '.join(unchecked[:8])}: not checked.")
        self._expected = expected
        return expected

    def judge(self, values: Values, input_set: int, step: int, first_id: int, count: int) -> None:
        """`count` inferences, the first of them `first_id`, gave these values."""
        place = f"inference {first_id} (input set {input_set})"
        if self._options.expect:
            specs = (Spec(name, dtypes.name_of(np.asarray(value))) for name, value in values.items())
            sets = self._expected or self._read(list(specs), list(values))
            index = step if self._model.workload.feedback else input_set
            for name, datum in sets[index % len(sets)].items():
                if name in values:
                    wanted, got = datum.value, values[name]
                    if isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray) and wanted.size == got.size:
                        fits = not datum.shaped or wanted.ndim <= 1 or (1, *wanted.shape) == got.shape
                        wanted = wanted.reshape(got.shape) if fits else wanted
                    self._count(f"expect {name}", got, wanted, count, place)
        if self._options.check_consistency:
            reference_id, reference = self._references.setdefault((input_set, step), (first_id, values))
            for name, value in values.items():
                others = count - (reference is values)
                self._count(f"consistent {name}", value, reference.get(name), others, f"{place} against {reference_id}")

    def _count(self, check: str, got: object, wanted: object, count: int, place: str) -> None:
        tally = self._tallies.setdefault(check, _Tally())
        tally.checked += count
        found = difference(got, wanted, self._options.rtol, self._options.atol)
        if not found.matches:
            tally.wrong += count
            tally.first_wrong = tally.first_wrong or f"{place}: {found}"

    def checks(self) -> list[Check]:
        def detail(tally: _Tally) -> str:
            if tally.wrong:
                return f"{tally.wrong:,} of {tally.checked:,} wrong; {tally.first_wrong}"
            return f"{counted(tally.checked, 'inference')} checked" if tally.checked else "no input ran twice: raise -I"

        name = self._model.name
        return [
            Check(name, check, each.checked > 0 and not each.wrong, detail(each))
            for check, each in self._tallies.items()
        ]
