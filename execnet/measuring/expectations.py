"""--expect and --check-consistency: whether the outputs are the right ones."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..results.records import Check, NotChecked
from ..runtimes import model_suffixes
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import dtypes
from ..tensors.compare import difference, leaves
from ..tensors.folders import file_stems
from ..tensors.spec import Spec, Values
from ..workload.data import DataReader, DataSet
from ..workload.names import with_short_names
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
        self._lost: list[Check] = []
        self._saw_only_nan: bool | None = None
        self._expected: list[DataSet] | None = None
        # What a post-processing function returns is known only once it has run.
        if self._options.expect and not self._options.postprocess:
            workload = model.workload
            # A loop over the graph has outputs of its own, such as the tokens.
            self._read(workload.outputs if workload.unit.loop else model.signature.outputs, workload.shown)

    def _read(self, specs: list[Spec], shown: list[str]) -> list[DataSet]:
        reader = DataReader(specs, shown, "output", "--expect", self._model.notices.add)
        expected = reader.read(with_short_names(self._model.settings, specs).outputs.expect)
        needed, what = self._model.workload.unit.expected_sets()
        if len(expected) not in (1, needed):
            raise UsageError(
                f"--expect has {counted(len(expected), 'set')} for {counted(needed, what)}. Give one for each."
            )
        if not all(each.keys() & set(shown) for each in expected):
            raise UsageError(f"--expect holds none of the outputs that are fetched ({', '.join(shown)}).")
        name = self._model.name
        for output in shown:
            if lacking := sum(output not in each for each in expected):
                where = "" if lacking == len(expected) else f" in {lacking:,} of its {len(expected):,} sets"
                reason = f"--expect has no value for it{where}"
                self._model.not_checked.append(NotChecked(name, f"The output '{output}'", reason))
        self._note_lost_outputs(reader.ignored)
        self._expected = expected
        return expected

    def _note_lost_outputs(self, ignored: dict[Path, str]) -> None:
        """A file among the expected outputs that is named for none is an output that the model has lost."""
        signature = self._model.signature
        names = [spec.name for spec in (*signature.inputs, *signature.overridable, *signature.outputs)]
        known = {*names, *file_stems(names).values()}
        for stem, path in {path.stem: path for path in ignored}.items():
            if stem in known or re.fullmatch(r"input_?\d+", stem) or path.suffix.lower() in (*model_suffixes(), ".md"):
                continue
            is_a_tensor = path.suffix.lower() in (ignored[path], ".npy", ".pb")
            if path.suffix == ".json" and re.fullmatch(r"inference_\d+", path.parent.name):  # --output-dir wrote it
                is_a_tensor = True
            if is_a_tensor and not self._model.settings.inputs.output_name:
                self._lost.append(Check(self._model.name, f"expect {stem}", False, "the model has no such output"))
            elif not is_a_tensor:
                self._model.not_checked.append(NotChecked(self._model.name, str(path), "no output has that name"))

    def judge(self, values: Values, input_set: int, step: int, first_id: int, count: int) -> None:
        """`count` inferences, the first of them `first_id`, gave these values."""
        place = f"inference {first_id} (input set {input_set})"
        if self._options.expect:
            specs = (Spec(name, dtypes.name_of(np.asarray(value))) for name, value in values.items())
            sets = self._expected or self._read(list(specs), list(values))
            if self._options.postprocess:
                for name in sets[0].keys() - values.keys():
                    self._count(f"expect {name}", None, sets[0][name].value, count, place)
            index = self._model.workload.unit.expected_set(input_set, step)
            for name, datum in sets[index % len(sets)].items():
                if name in values:
                    wanted, got = datum.value, values[name]
                    if isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray) and wanted.size == got.size:
                        fits = not datum.shaped or wanted.ndim <= 1 or (1, *wanted.shape) == got.shape
                        wanted = wanted.reshape(got.shape) if fits else wanted
                    self._note_values(got)
                    self._count(f"expect {name}", got, wanted, count, place)
        if self._options.check_consistency:
            reference_id, reference = self._references.setdefault((input_set, step), (first_id, values))
            for name, value in values.items():
                others = count - (reference is values)
                self._count(f"consistent {name}", value, reference.get(name), others, f"{place} against {reference_id}")

    def _note_values(self, got: object) -> None:
        for _, array in leaves(got):
            if array.size:
                is_all_nan = dtypes.is_float(dtypes.name_of(array)) and bool(np.isnan(dtypes.widened(array)).all())
                self._saw_only_nan = is_all_nan and self._saw_only_nan is not False

    def _count(self, check: str, got: object, wanted: object, count: int, place: str) -> None:
        tally = self._tallies.setdefault(check, _Tally())
        tally.checked += count
        found = difference(got, wanted, self._options.rtol, self._options.atol)
        if not found.matches:
            tally.wrong += count
            tally.first_wrong = tally.first_wrong or f"{place}: {found}"

    def checks(self) -> list[Check]:
        if self._options.expect and not any(check.startswith("expect ") for check in self._tallies):
            self._lost.append(Check(self._model.name, "expect", False, "no output was compared"))
        if self._saw_only_nan:
            self._lost.append(Check(self._model.name, "expect", False, "every value is NaN, so nothing was compared"))

        def detail(tally: _Tally) -> str:
            if tally.wrong:
                return f"{tally.wrong:,} of {tally.checked:,} wrong; {tally.first_wrong}"
            return f"{counted(tally.checked, 'inference')} checked" if tally.checked else "no input ran twice: raise -I"

        name = self._model.name
        return [
            Check(name, check, each.checked > 0 and not each.wrong, detail(each))
            for check, each in self._tallies.items()
        ] + self._lost
