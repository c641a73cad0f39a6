"""Each input set is named as the user would name it."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import identity

from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.settings import Settings


def planned(model, **options):
    return LoadedModel(Subject.of(str(model), Settings.of(**options))).workload


@pytest.mark.parametrize(
    ("shape", "name", "text", "sources"),
    [
        ((1, 2), "t.csv", "a,b\n1,2\n\n3,4\n", ["t.csv:1", "t.csv:2"]),
        ((2, 2), "t.csv", "a,b\n1,2\n3,4\n5,6\n7,8\n", ["t.csv:1-2", "t.csv:3-4"]),
        (("n", 2), "t.csv", "a,b\n1,2\n3,4\n", ["t.csv"]),
        ((2,), "t.json", json.dumps([{"x": [1, 2]}, {"x": [3, 4]}]), ["t.json:1", "t.json:2"]),
        ((2,), "t.jsonl", '{"x": [1, 2]}\n\n[3, 4]\n', ["t.jsonl:1", "t.jsonl:2"]),
    ],
)
def test_rows_are_counted_from_one(shape, name, text, sources):
    Path(name).write_text(text)
    assert planned(identity(shape), data=name).origins == sources


def test_a_set_that_is_a_folder_is_named_by_it():
    for name in ("sets/a", "sets/b"):
        Path(name).mkdir(parents=True)
        np.save(f"{name}/x.npy", np.zeros(3, np.float32))
    assert [*map(Path, planned(identity(), data="sets").origins)] == [Path("sets/a"), Path("sets/b")]


def test_chunks_of_sound_are_numbered():
    soundfile.write("s.wav", np.zeros(200), 16000)
    assert planned(identity((1, 100)), data="s.wav").origins == ["s.wav:1", "s.wav:2"]
    assert planned(identity((1, 200)), data="s.wav").origins == ["s.wav"]


def test_an_example_keeps_its_name():
    workload = planned("example:digits", data="example:digit-7.txt")
    assert workload.origins == [*workload.sources.values()] == ["example:digit-7.txt"]


def test_the_sets_of_a_function_are_numbered():
    Path("f.py").write_text("def sets():\n    return [{'x': [1, 2, 3]}] * 2\n")
    assert planned(identity(), inputs="f.py:sets").origins == ["f.py:sets:1", "f.py:sets:2"]
