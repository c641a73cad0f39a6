"""Every report leads with the answer, and fits its reader."""

import io
import re
from pathlib import Path

import needs
import pytest
from graphs import layers
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from support import scaling

import execnet_bench as execnet
from execnet_bench.report import document, plain, terminal, warnings
from execnet_bench.report.blocks import Facts, Table, Text
from execnet_bench.results.records import Result

SAVED = sorted(needs.ROOT.glob("tests/fixtures/format-1/*.json"))


def on_terminal(blocks, width):
    console = Console(file=io.StringIO(), width=width, highlight=False, markup=False, emoji=False)
    terminal.show(blocks, console)
    return console.file.getvalue()


@pytest.fixture
def five(fake):
    for name in "abcde":
        layers(Path(f"old/{name}.onnx"), 20, 4)
        layers(Path(f"{name}.onnx"), 25 if name == "c" else 20, 4)
    Path("execnet.toml").write_text('baseline = "old"\nmodel = "*.onnx"\nmin-cosine = 0.99')


def test_markdown_shows_the_answer_and_folds_the_rest(five):
    visible, _, folded = execnet.gate().report("markdown").partition("<details>")
    lines = visible.splitlines()
    assert re.fullmatch(
        r"❌ The gate FAILED: 5 cases \(4 passed, 1 failed\)\. c\.onnx is 2[45]\.\d% slower\.", lines[0]
    )
    assert lines[2] == "| case | before | after | change | accuracy | result |"
    assert re.fullmatch(r"\| c\.onnx \| .* ms \| .* ms \| \+2[45]\.\d% \| identical \| ❌ FAIL: slower \|", lines[4])
    assert any(line.startswith("4 cases are unchanged.") for line in lines)
    assert len(lines) < 15
    assert "a.onnx" not in visible + folded.partition("Machine")[0]
    assert folded.rstrip().endswith("</details>")


def test_plain_tables_keep_their_columns_and_rows(cli, five):
    lines = cli("gate").out.splitlines()
    headers = [lines[at - 1].split() for at, line in enumerate(lines) if line.startswith("---")]
    assert headers[0] == ["verdict", "metric", "baseline", "candidate", "ratio", "interval", "rounds"]
    assert headers[-1] == ["run", "check", "result"]
    assert [line.split()[1] for line in lines if re.match(r"\w\.onnx  ", line)][:5] == [
        *["unchanged"] * 2,
        "slower",
        *["unchanged"] * 2,
    ]


def test_a_failure_of_accuracy_leads_and_suggests_layers(cli, fake):
    done = cli("compare", scaling(2.0, name="a.onnx"), scaling(-2.0, name="b.onnx"), "--min-cosine 0.9")
    assert done.out.splitlines()[0] == "The comparison FAILED. b fails min-cosine 0.9 (y: -1)."
    assert "add --layers" in done.out


def test_a_broken_limit_leads_a_benchmark(cli, fake):
    assert cli("bench", scaling(), "-I 50 --require p50<1us").out.startswith("The run FAILED. m fails p50<1us (p50 is ")


def test_rows_that_say_nothing_are_left_out(fake):
    same = execnet.compare(scaling(2.0, name="a.onnx"), scaling(2.0, name="b.onnx")).report("markdown")
    other = execnet.compare("a.onnx", scaling(2.1, name="b.onnx")).report("markdown")
    assert "worst error" not in same
    assert "worst error" in other
    assert "top-1" not in other


def test_a_warning_that_cases_share_is_said_once():
    texts = [f"{name}: It is odd." for name in ("a", "a (baseline)", "b", "c: d", "e", "f")]
    result = Result(cases=["a", "b", "c: d", "e", "f"], warnings=[*texts, "b: Another.", "For all."])
    assert warnings.merged(result) == ["a, b, c: d, e and 1 more: It is odd.", "b: Another.", "For all."]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_saved_results_fit_80_columns(path):
    assert max(map(len, on_terminal(document.blocks(execnet.load_result(path), "terminal"), 80).splitlines())) <= 80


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


def test_a_long_command_can_still_be_pasted():
    command = "execnet gate --only 'a model with spaces' " + "--dim sequence_length=128 " * 4 + "--layers"
    shown = on_terminal([Text(f"To see more, run: {command}")], 60)
    assert " ".join(shown.replace("\\\n", "").splitlines()[1].split()) == command
    assert list(plain.lines([Text(command)])) == [command]


def test_a_slowdown_names_the_settings_that_changed(cli, fake):
    fake.cost = lambda each: 10 / each.threads
    done = cli("compare example:digits --candidate threads=1 --format markdown")
    assert "The settings changed: number-of-threads from the default to 1." in done.out
