"""Every report fits its reader."""

import io
import re

import needs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from support import scaling

import execnet_bench as execnet
from execnet_bench.report import document, plain, terminal
from execnet_bench.report.blocks import Facts, Heading, Table, Text, unfolded

SAVED = sorted(needs.ROOT.glob("tests/fixtures/format-1/*.json"))


def on_terminal(blocks, width):
    console = Console(file=io.StringIO(), width=width, highlight=False, markup=False, emoji=False)
    terminal.show(blocks, console)
    return console.file.getvalue()


def test_plain_tables_keep_their_columns_and_rows(cli, five):
    lines = cli("gate").out.splitlines()
    headers = [lines[at - 1].split() for at, line in enumerate(lines) if line.startswith("---")]
    assert headers[1] == ["name", "verdict", "metric", "baseline", "candidate", "ratio", "interval", "rounds"]
    assert headers[-1] == ["run", "check", "result", "measured"]
    assert [line.split()[1] for line in lines if re.match(r"\w\.onnx  ", line)][1:6] == [
        *["unchanged"] * 2,
        "slower",
        *["unchanged"] * 2,
    ]


def test_rows_that_say_nothing_are_left_out(fake):
    same = execnet.compare(scaling(2.0, name="a.onnx"), scaling(2.0, name="b.onnx")).report("markdown")
    other = execnet.compare("a.onnx", scaling(2.1, name="b.onnx")).report("markdown")
    assert "worst error" not in same
    assert "worst error" in other
    assert "top-1" not in other


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_saved_results_fit_80_columns(path):
    blocks = unfolded(document.blocks(execnet.load_result(path)))
    without_code = [block for block in blocks if not getattr(block, "language", "")]
    assert max(map(len, on_terminal(without_code, 80).splitlines())) <= 80


WORDS = st.text("abc/_.", min_size=1, max_size=70)


@given(st.lists(st.tuples(WORDS, st.lists(WORDS, max_size=3).map(" ".join)), min_size=1, max_size=3), st.integers(1, 9))
def test_no_word_or_number_is_split_or_lost(pairs, numbers):
    rows = [[name, text, *["1,234.5 ms"] * numbers] for name, text in pairs]
    blocks = [
        Table(["name", "text", *["a time"] * numbers], rows, "ll" + "r" * numbers),
        Facts(pairs),
        Text(pairs[0][1]),
    ]
    shown = on_terminal(blocks, 80)
    assert max(map(len, shown.splitlines())) <= 80
    assert shown.count("1,234.5 ms") == numbers * len(rows)
    assert {word for pair in pairs for word in " ".join(pair).split()} <= set(shown.split())


def test_a_pages_tables_all_have_headings(five):
    page = execnet.gate().report("html")
    assert not re.search(r"<th [^>]*></th>", page)
    assert page.count("<h3>") == page.count("<table>") - 1, "the summary stands right under the first line"


def test_names_are_never_read_as_markup():
    name = "[bold]x[/red]:smile:"
    blocks = [Heading(name, name), Text(name), Facts([(name, name)]), Table([name], [[name]], "l")]
    assert on_terminal(blocks, 80).count(name) == 7


def test_a_long_command_can_still_be_pasted():
    command = "execnet gate --only 'a model with spaces' " + "--dim sequence_length=128 " * 4 + "--layers"
    shown = on_terminal([Text(f"To see more, run: {command}")], 60)
    assert shown.splitlines()[1] == command
    assert list(plain.lines([Text(command)])) == [command]
