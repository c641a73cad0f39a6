"""Input sets that arrive one at a time."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import identity

from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.settings import Settings
from execnet_bench.support.errors import UsageError
from execnet_bench.tensors.compare import identical


def planned(model, **options):
    return LoadedModel(Subject.of(str(model), Settings.of(**options)))


def test_records_give_what_a_file_of_them_gives():
    records = [
        {"input_ids": [1, 2, 3]},
        {"Input IDs": [[4, 5]], "attention_mask": [[1, 0]], "id": "a"},
        {"input_ids": [7, 8, 9]},
    ]
    Path("r.jsonl").write_text("\n".join(map(json.dumps, records)))
    planner = planned("example:encoder").planner
    made = [planner.set_from(record, "line") for record in records]
    assert identical(made, planned("example:encoder", data="r.jsonl").workload.sets)
    assert made[2]["attention_mask"].tolist() == [[1, 1, 1]]


def test_a_missing_input_is_named_unless_it_is_filled():
    with pytest.raises(UsageError, match="line 3 has no value for 'input_ids'"):
        planned("example:encoder").planner.set_from({"attention_mask": [1]}, "line 3")
    made = planned("example:encoder", fill="input_ids=7").planner.set_from({"attention_mask": [1, 1]}, "line 3")
    assert made["input_ids"].tolist() == [[7, 7]]


@pytest.mark.parametrize(
    ("dtype", "bad"),
    [
        (np.float32, [1e39, 0, 0]),
        (np.float32, [2**24 + 1, 0, 0]),
        (np.int32, [2**31, 0, 0]),
        (np.int32, [0.5, 0, 0]),
        (np.float32, ["a", "b", "c"]),
        (np.float32, [1, [2], 3]),
        (np.float32, [1, None, 3]),
        (np.float32, [1, 2]),
        (np.float32, {}),
    ],
)
def test_a_bad_record_is_refused_after_a_good_one(dtype, bad):
    planner = planned(identity(dtype=dtype)).planner
    assert planner.set_from([1, 2, 3], "line 1")["x"].dtype == dtype
    with pytest.raises(UsageError, match="line 2"):
        planner.set_from(bad, "line 2")


def test_a_warning_comes_once_however_many_records_earn_it():
    planner = planned(identity()).planner
    for line in range(3):
        planner.set_from({"x": [1, 2, 3], f"extra {line}": 0}, f"line {line}")
    assert [each.code for each in planner.record_notices] == ["unused-data"]
