"""Each inference's row and outputs, in every format."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from support import identity

import execnet_bench as execnet
from execnet_bench.report import inferences, plain, terminal
from execnet_bench.report.blocks import Table
from execnet_bench.report.columns import Columns, Numbers, Words
from execnet_bench.results.records import Column, Output, Rows, Run

LARGE = Output("y", "float32", [99], [-0.10175639, -0.32651746], abridged=True, min=-2.2973733, max=5.8034554)
SMALL = Output("y", "float32", [2], [0.12345678, 12345.678])


def run_of(count, *, failed=(), outputs=(), sources=(), sets=1):
    ids = range(count)
    rows = Rows(
        id=Column(ids),
        worker=Column([0] * count),
        input_set=Column(each % sets for each in ids),
        status=["failed" if each in failed else "ok" for each in ids],
        scheduled_ns=Column(each * 10**6 for each in ids),
        start_ns=Column(each * 10**6 for each in ids),
        end_ns=Column(each * 10**6 + 1500 for each in ids),
        output=Column(-1 if each in failed else each % len(outputs) for each in ids if outputs),
    )
    return Run("m", samples=rows, outputs=[[each] for each in outputs], sources=list(sources), input_sets=sets)


def piped(run):
    return "\n".join(plain.lines(inferences.listing(run)))


def on_terminal(run, width=100):
    console = Console(file=io.StringIO(), width=width, highlight=False, markup=False, emoji=False)
    terminal.show(inferences.listing(run, short=True), console)
    return console.file.getvalue()


def listed_ids(text):
    return [int(line.split()[0]) for line in text.splitlines() if line[:9].strip()[:1].isdigit()]


@given(
    st.lists(st.tuples(st.integers(-5, 2**33) | st.integers(0, 20_000), st.integers(0, 2)), min_size=1),
    st.sampled_from([0, 3, 4]),
)
def test_columns_give_the_text_that_rows_give(cells, decimals):
    numbers, words = np.array(cells).T
    columns = Columns(
        [Numbers(numbers, decimals), Words(words, ["ok", "é", "no"]), Words(words, ["日本", "a\nb", "c"])]
    )
    quick, slow = ("\n".join(plain.lines([Table(["n", "a", "b"], rows, "rll")])) for rows in (columns, list(columns)))
    assert [line.split() for line in quick.split("\n")[2:]] == [line.split() for line in slow.split("\n")[2:]]
    assert [line.index("  ", len(line) - len(line.lstrip())) for line in quick.split("\n")[2:]] == [
        len(quick.split("\n")[1].split()[0])
    ] * len(cells)


def test_a_pipe_gets_every_row():
    text = piped(run_of(9000, failed={4096}))
    assert listed_ids(text) == list(range(9000))
    assert text.splitlines()[4098].split() == ["4096", "0", "0.000", "4096.000", "4096.002", "0.002", "failed"]


def test_a_terminal_gets_the_ends_and_the_failures():
    text = on_terminal(run_of(1000, failed={500}))
    assert listed_ids(text) == [*range(8), 500, *range(992, 1000)]
    assert "Not shown: 983 rows. --format plain prints them all." in text
    assert "968 rows, of which 84 failed" in on_terminal(run_of(1000, failed=range(100, 200)))


def test_equal_outputs_are_shown_once():
    assert piped(run_of(4, outputs=[LARGE])).splitlines()[-2:] == [
        "inference 0: y float32 [99] = [-0.1018, -0.3265, ...], min -2.297, max 5.803",
        "  the same for inferences 0 to 3",
    ]
    assert "the same for inferences 0 to 2, 4, 5" in piped(run_of(6, outputs=[LARGE], failed={3}))
    assert "the same for inferences 1, 3, 5, ..., 99" in piped(run_of(100, outputs=[LARGE, SMALL], sets=2))


def test_only_a_terminal_rounds_a_small_output():
    assert "= [0.12345678, 12345.678]" in piped(run_of(1, outputs=[SMALL]))
    assert "= [0.1235, 12346]" in on_terminal(run_of(1, outputs=[SMALL]))


def test_only_a_terminal_leaves_out_outputs():
    run = run_of(50, outputs=[SMALL] * 50, sets=50)
    assert piped(run).count("float32") == 50
    assert on_terminal(run).count("float32") == 6
    assert "Not shown: 44 more results." in on_terminal(run)


def test_full_output_leaves_nothing_out():
    run = run_of(50, outputs=[SMALL])
    run.settings = {"full-output": True}
    assert on_terminal(run).count("= 0.12345678 12345.678") == 50
    assert listed_ids(on_terminal(run)) == list(range(50))


@pytest.mark.parametrize("width", [80, 120])
def test_a_long_source_keeps_its_end_on_a_terminal(width):
    text = on_terminal(run_of(2, sources=["日本 folder/" * 30 + f"[b]{name}.png" for name in "ab"], sets=2), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert [line.split("/")[-1].strip() for line in text.splitlines()[-2:]] == ["[b]a.png", "[b]b.png"]


def test_every_format_names_the_source_as_text(tmp_path, monkeypatch):
    Path("home/crops").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("a", "b&[i]"):
        np.save(f"home/crops/{name}.npy", np.zeros(3, np.float32))
    result = execnet.run(identity(), input_tensor_data=str(tmp_path / "home/crops"))
    assert "inference 1 (~/crops/b&[i].npy): " in result.report("plain")
    assert r"| \~/crops/b\&\[i\].npy |" in result.report("markdown")
    assert ">~/crops/b&amp;[i].npy</td>" in result.report("html")
    events = json.loads(result.report("trace"))["traceEvents"]
    assert [each["args"]["source"] for each in events if each["ph"] == "X"] == ["~/crops/a.npy", "~/crops/b&[i].npy"]
    assert not any(str(tmp_path) in result.report(name) for name in ("plain", "markdown", "html", "trace", "json"))
