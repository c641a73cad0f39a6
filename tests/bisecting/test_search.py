"""A range of commits in a real repository, or of releases. A model's time is its number of nodes."""

import os
from pathlib import Path

import numpy as np
import pytest
from graphs import Builder
from support import commit, git

from execnet_bench.process import interpreter, releases


def save(path, nodes, mark, factor=1.0):
    """`mark` makes it another file, and `factor` gives it other outputs."""
    graph = Builder()
    x = graph.node("Mul", graph.input("x", [1, 4]), np.float32(factor), name=f"version_{mark}")
    for _ in range(nodes - 1):
        x = graph.node("Abs", x)
    graph.output("y", x, [1, 4])
    graph.save(Path(path))


def history(nodes, *, factors=None, broken=(), renamed_at=None):
    """One commit for each number of nodes, with another between them. Returns their hashes."""
    git("init", "-b", "main")
    hashes, path = [], "old.onnx" if renamed_at else "model.onnx"
    for place, count in enumerate(nodes):
        if place == renamed_at:
            os.rename(path, path := "model.onnx")
        save(path, count, place, (factors or {}).get(place, 1.0))
        if place in broken:
            Path(path).write_bytes(Path(path).read_bytes()[:50] + bytes([place]))
        git("add", ".")
        git("commit", "-m", f"Version {place}")
        hashes.append(git("rev-parse", "--short", "HEAD").stdout.decode().strip())
        if place == 1:
            Path("notes.txt").write_text("no model")
            commit()
    git("tag", "v1", hashes[0])
    return hashes


def causes(result):
    return [(each["comparison"]["candidate"], each["comparison"]["verdict"]) for each in result["bisection"]["causes"]]


def test_a_step_is_found_in_a_long_history_with_a_rename_and_a_broken_file(cli, fake):
    other = dict.fromkeys(range(5, 20), 1.2)
    hashes = history([20] * 13 + [21] * 7, factors=other, broken=[16], renamed_at=8)
    done = cli("compare git:v1..HEAD:model.onnx --json r.json --html r.html")
    lines = done.out.splitlines()
    assert done.code == 1
    assert lines[0].startswith(f"{hashes[-1]} is ")
    assert lines[0].endswith(f"slower than {hashes[0]}. The cause is {hashes[13]}.")
    assert lines[2].startswith(f'{hashes[13]} "Version 13" is ')
    assert "1 node was added" in lines[2]
    assert f'The outputs change at {hashes[5]} "Version 5"' in done.out
    assert f'{hashes[16]} "Version 16" cannot load' in done.out
    assert "of the 20 versions were measured" in done.out
    assert cli("report r.json").out == done.out
    assert "The change since the first commit" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("nodes", "code", "phrase"),
    [([20] * 4, 0, "No step was found"), (range(100, 107), 1, "No single commit is clearly the cause")],
)
def test_no_commit_is_named_without_a_step(cli, fake, nodes, code, phrase):
    fake.cost = lambda each: each.nodes / 10
    history(nodes)
    done = cli("compare git:v1..:model.onnx")
    assert (done.code, phrase in done.out.splitlines()[0]) == (code, True)


def test_steps_that_cancel_are_both_named_and_the_ends_decide(cli, fake):
    hashes = history([20, 24, 24, 20])
    done = cli("compare git:v1..HEAD:model.onnx --json -")
    assert (done.code, sorted(causes(done.json))) == (0, sorted([(hashes[1], "slower"), (hashes[3], "faster")]))


def test_a_version_that_cannot_load_may_be_the_cause_and_fails_as_the_last(cli, fake):
    hashes = history([20, 20, 24, 24], broken=[1, 3])
    done = cli("compare git:v1..HEAD:model.onnx")
    assert f'{hashes[2]} "Version 2", or {hashes[1]} before it, which cannot load, is' in done.out
    assert done.code == 2


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("compare git:HEAD..v1:model.onnx", "does not come before"),
        ("compare git:v1...HEAD:model.onnx", "is no range"),
        ("compare git:v9..HEAD:model.onnx", "no commit 'v9'"),
        ("compare git:v1..HEAD:other.onnx", "is not in the commit"),
        ("compare git:HEAD~1..HEAD:model.onnx", "only one version"),
        ("compare git:v1..HEAD:model.onnx model.onnx", "stands for all the sides"),
        ("bench git:v1..HEAD:model.onnx", "Give it to compare"),
    ],
)
def test_refusals(cli, words, phrase):
    history([2, 2])
    cli(words).refused(2, phrase)


def test_a_range_of_releases_is_searched_alike(cli, fake, monkeypatch):
    save("model.onnx", 2, 0)
    monkeypatch.setattr(releases, "released", lambda *_: ["1.20.1", "1.21.0", "1.22.0"])
    monkeypatch.setattr(interpreter, "runtime_folders", lambda _: [])
    monkeypatch.setattr("execnet_bench.process.child.needs_own_process", lambda _: False)
    fake.cost = lambda each: 10 if each.settings.session.onnxruntime == "1.20.1" else 11
    done = cli("compare model.onnx --candidate onnxruntime=1.20..1.22 --json -")
    assert (done.code, causes(done.json)) == (1, [("onnxruntime=1.21.0", "slower")])
