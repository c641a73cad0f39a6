"""--expect and --check-consistency: whether the outputs are the right ones."""

import math
import re
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import Struct

from ..results.records import Check, NotChecked
from ..runtimes import model_suffixes
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import dtypes
from ..tensors.chunks import chunks
from ..tensors.compare import difference, identical, leaves, tolerance_for
from ..tensors.folders import file_stems
from ..tensors.joining import Parts
from ..tensors.shelf import Shelf, fetched
from ..tensors.spec import Spec, Value, Values
from ..workload.data import DataReader
from ..workload.datum import DataSet, Datum
from ..workload.names import with_short_names
from .coverage import batch_sizes, reached
from .expected_files import ExpectedReader
from .loaded_model import LoadedModel


class _Tally(Struct):
    checked: int = 0
    wrong: int = 0
    first_wrong: str = ""


class Expectations:
    def __init__(self, model: LoadedModel, total: int | None = None) -> None:
        """`total` is the number of inferences that will be judged, unless every input set gets its own."""
        self._total, self._shelf = total, Shelf()
        self._compared: set[int] = set()
        """The input sets, or steps, that were held against an expected value."""
        self._is_joined = False
        """Whether one expected value has turned out to hold the outputs of all the sets, as -w writes them."""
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
        needed, what = self._model.workload.unit.expected_sets()
        reader = DataReader(ExpectedReader(specs, shown, needed, self._model.notices.add, self._shelf))
        expected = reader.read(with_short_names(self._model.settings, specs).outputs.expect)
        if len(expected) not in (1, needed):
            raise UsageError(
                f"--expect has {counted(len(expected), 'set')} for {counted(needed, what)}. Give one for each."
            )
        if not all(each.keys() & set(shown) for each in expected):
            raise UsageError(f"--expect holds none of the outputs that are fetched ({', '.join(shown)}).")
        if len(expected) > 1 or (needed > 1 and any(_is_joined(expected[0], spec, needed) for spec in specs)):
            self._require_enough_inferences()
        name = self._model.name
        for output in shown:
            if lacking := sum(output not in each for each in expected):
                where = "" if lacking == len(expected) else f" in {lacking:,} of its {len(expected):,} sets"
                reason = f"--expect has no value for it{where}"
                self._model.not_checked.append(NotChecked(name, f"The output '{output}'", reason))
        self._note_lost_outputs(reader.ignored)
        self._expected = expected
        return expected

    def _require_enough_inferences(self) -> None:
        needed, what = self._model.workload.unit.expected_sets()
        if self._total is not None and (count := len(reached(self._model, self._total))) < needed:
            raise UsageError(
                f"--expect has values for {counted(needed, what)}, but only {count:,} of them would run. "
                "Raise -I, or leave it out."
            )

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
                    wanted = self._wanted(datum, values[name], index if len(sets) == 1 else None)
                    self._note_values(values[name])
                    self._count(f"expect {name}", values[name], wanted, count, place)
                    self._compared.add(index)
        if self._options.check_consistency:
            if is_first := (input_set, step) not in self._references:
                self._references[input_set, step] = first_id, self._shelf.put(values)
            reference_id, reference = self._references[input_set, step]
            for name, value in values.items():
                wanted = value if is_first else reference.get(name)
                self._count(f"consistent {name}", value, wanted, count - is_first, f"{place} against {reference_id}")

    def _wanted(self, datum: Datum, got: Value, index: int | None) -> Value:
        """With an `index`, the datum may hold the values of all the sets, and then gives that set's."""
        wanted = fetched(datum.value)
        if isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray) and wanted.size == got.size:
            fits = not datum.shaped or wanted.ndim <= 1 or (1, *wanted.shape) == got.shape
            return wanted.reshape(got.shape) if fits else wanted
        if (
            index is None
            or not self._parts
            or (part := self._parts.part(wanted, index, got, shaped=datum.shaped)) is None
        ):
            return wanted
        self._is_joined = True
        return part

    @cached_property
    def _parts(self) -> Parts | None:
        needed, _ = self._model.workload.unit.expected_sets()
        return Parts(batch_sizes(self._model.workload, range(needed))) if needed > 1 else None

    def _note_values(self, got: object) -> None:
        for _, array in leaves(got):
            if array.size:
                is_all_nan = dtypes.is_float(dtypes.name_of(array)) and all(
                    np.isnan(each).all() for each in chunks(array)
                )
                self._saw_only_nan = is_all_nan and self._saw_only_nan is not False

    def _count(self, check: str, got: object, wanted: object, count: int, place: str) -> None:
        tally = self._tallies.setdefault(check, _Tally())
        tally.checked += count
        if identical(got, wanted):
            return
        atol = self._options.atol
        if "atol" not in self._model.settings.given:
            atol = tolerance_for(got, wanted, atol)
        found = difference(got, wanted, self._options.rtol, atol, by_row=False)
        if not found.matches:
            tally.wrong += count
            tally.first_wrong = tally.first_wrong or f"{place}: {found}"
            if found.max_error <= self._options.atol and not found.problem and atol < self._options.atol:
                self._model.notices.add(
                    "small-expected-values",
                    "The expected values are small, so the default tolerance is smaller too. "
                    f"If they are only rounding noise, give --atol {self._options.atol:g}.",
                )

    def checks(self) -> list[Check]:
        needed, what = self._model.workload.unit.expected_sets()
        if self._options.expect and not any(check.startswith("expect ") for check in self._tallies):
            self._lost.append(Check(self._model.name, "expect", False, "no output was compared"))
        elif (self._is_joined or len(self._expected or ()) > 1) and len(self._compared) < needed:
            left = f"only {len(self._compared):,} of the {counted(needed, what)} could be compared"
            self._lost.append(Check(self._model.name, "expect", False, left))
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


def _is_joined(expected: DataSet, spec: Spec, sets: int) -> bool:
    """Whether it has this output's values for all the sets, as far as that is known before the model has run."""
    if spec.name not in expected or spec.containers or not spec.is_static:
        return False
    size = math.prod(dim for dim in spec.shape or () if isinstance(dim, int))
    return bool(0 < np.size(expected[spec.name].value) == sets * size)
