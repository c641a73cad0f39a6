"""Names land on their own classes, or the run is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import giving

from execnet_bench.tensors.describe import describe
from execnet_bench.tensors.labels import Labels


def run(cli, content, flags="--format jsonl", **others):
    Path("labels.txt").write_text(content)
    return cli("run", giving("m.onnx", y=np.float32([[3, 2, 1]]), **others), "--top-k 3 --labels labels.txt", flags)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("cat\n\ndog\n\neel\n\n", "cat,dog,eel"),
        ("2 eel\n0 cat\n1 dog", "cat,dog,eel"),
        ('id,name\n0,cat\n1,"dog"\n2,eel', "cat,dog,eel"),
        ("{0: 'cat',\n 1: 'dog',\n 2: 'eel'}", "cat,dog,eel"),
        ("0  cat\n2  eel", "cat,,eel"),
        ("cat\n\neel", "cat,,eel"),
        ("1 dog\n2 eel", ",dog,eel"),
        ("1 star\n2 stars\n3 stars", "1 star,2 stars,3 stars"),
        ("30 mph\n20 mph\n50 mph", "30 mph,20 mph,50 mph"),
    ],
)
def test_labels_as_people_write_them(cli, content, names):
    assert [each.get("label") or "" for each in json.loads(run(cli, content).out)["top"]] == names.split(",")


@pytest.mark.parametrize("flags", ["", "--format jsonl", "-P 2 -I 8", "--timeout 60s"])
def test_a_count_that_differs_is_refused(cli, flags):
    done = run(cli, "name\ncat\ndog\neel", flags)
    done.refused(2, "has 4 labels", "'y' has 3")
    assert "cat" not in done.out


def test_a_count_is_refused_before_any_inference(cli, monkeypatch):
    monkeypatch.setattr(Labels, "for_outputs", lambda *_: {})
    run(cli, "cat\ndog").refused(2, "has 2 labels")


def test_an_output_of_another_size_gets_no_names(cli):
    assert run(cli, "cat\ndog\neel", boxes=np.float32([[4, 3, 2, 1]])).out.count("cat") == 1


def test_each_row_of_a_large_batch_is_ranked_by_itself():
    records = describe("y", np.eye(100, 3, dtype=np.float32), top_k=1, labels=["a", "b", "c"])
    assert (len(records), [each.top[0][1] for each in records[:3]]) == (100, ["a", "b", "c"])
