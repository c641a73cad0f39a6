"""However a command ends, its reports say what happened this time, and no other file is lost."""

import json
import signal
import sys
from pathlib import Path

import junitparser
import needs
import pytest
from support import scaling, wait_for

import execnet_bench as execnet

FILES = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "html": "r.html", "bencher": "b.json"}
FILES |= {"github-benchmark": "g.json", "github-benchmark-throughput": "t.json"}
REPORTS = " ".join(f"--{flag} {path}" for flag, path in FILES.items())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def passed(cli, fake):
    scaling()
    scaling(name="old/m.onnx")
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "old"\n')
    assert cli("gate", REPORTS).code == 0
    assert "The gate passed" in Path("r.md").read_text("utf-8")


def assert_reports_say(code, phrase):
    assert execnet.load_result("r.json").exit_code == code
    (suite,) = junitparser.JUnitXml.fromfile("r.xml")
    assert (suite.tests, suite.errors) == (1, 1)
    for page in ("r.md", "r.html"):
        text = Path(page).read_text("utf-8")
        assert phrase in text
        assert "passed" not in text
    assert [json.loads(Path(each).read_text()) for each in ("b.json", "g.json", "t.json")] == [{}, [], []]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("gate --tolerance much", "Bad value"),
        ("gate --no-such-flag", "No such option"),
        ("gate missing.toml", "Cannot read"),
        ("gate --shard half", "takes I/N"),
        ("gate --format json --format", "Invalid value"),
        ("gaet", "no command"),
        ("compare m.onnx", "nothing to compare"),
        ("report missing.json", "Cannot read"),
    ],
)
def test_exit_2_replaces_an_earlier_pass(cli, passed, words, phrase):
    assert cli(words, "plane" if words.endswith("--format") else "", REPORTS).code == 2
    assert_reports_say(2, phrase)
    assert cli("report r.json").code == 2


def test_a_bad_gate_file_reaches_new_reports_and_the_step_summary(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("execnet.toml").write_text("model = ")
    cli("gate", REPORTS.replace(" r.", "=r.")).refused(2, "not valid TOML")
    assert_reports_say(2, "not valid TOML")
    assert Path("summary.md").read_bytes() == Path("r.md").read_bytes()


@pytest.mark.parametrize(
    ("error", "code", "phrase"), [(ZeroDivisionError, 3, "ZeroDivision"), (KeyboardInterrupt, 130, "interrupted")]
)
def test_so_does_a_bug_or_an_early_interrupt(passed, monkeypatch, error, code, phrase):
    from execnet_bench.cli.main import invoke

    def fail(*_):
        raise error

    monkeypatch.setattr("execnet_bench.gating.gate_file.find", fail)
    assert invoke(["gate", *REPORTS.split()]) == code
    assert_reports_say(code, phrase)


@needs.linux
@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
def test_so_does_a_signal_during_the_work(cli, passed, started, number):
    Path("stuck.py").write_text("import os, threading\nos.mkdir('begun')\nthreading.Event().wait()")
    process = started("gate --inputs stuck.py:never", REPORTS)
    wait_for(Path("begun").exists)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert_reports_say(130, "interrupted")
    assert cli("report r.json").code == 130


@needs.linux
def test_so_does_a_signal_while_the_program_starts(passed, started):
    code = """if True:
        import os, signal, sys
        from execnet_bench.__main__ import main
        sys.addaudithook(lambda event, about: event == "import" and about[0] == "click" and os.kill(os.getpid(), 15))
        main()"""
    process = started("gate", REPORTS, program=[sys.executable, "-c", code])
    process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM
    assert_reports_say(130, "interrupted")


def test_a_report_that_cannot_be_written_again_is_emptied(cli, passed, monkeypatch):
    def lacking():
        raise execnet.UsageError("--html needs the 'html' extra.")

    monkeypatch.setattr("execnet_bench.report.html.require_libraries", lacking)
    assert cli("gate", REPORTS).code == 2
    assert not Path("r.html").read_bytes()


def test_help_and_a_result_that_is_also_an_input_change_nothing(cli, passed):
    before = contents()
    assert cli("gate --help", REPORTS).code == 0
    for words in (
        "report r.json --json ./r.json",
        "report r.json --typo --json r.json",
        "run -d x=r.json --json r.json",
    ):
        assert cli(words).code == 2
    assert contents() == before


@pytest.mark.parametrize(
    "words",
    [
        "bench --json a.onnx b.onnx",
        "bench --json a.onnx",
        "inspect --json a.onnx b.onnx",
        "doctor --json a.onnx",
        "run --csv a.onnx b.onnx",
        "run b.onnx -w a.onnx",
        "run b.onnx --csv rows.csv",
        "run b.onnx --markdown README.md",
        *(f"run b.onnx --{flag} x.json" for flag in (*FILES, "trace")),
    ],
)
@pytest.mark.parametrize("slip", ["", "--typo"])
def test_a_report_replaces_only_a_report_of_its_kind(cli, monkeypatch, words, slip):
    from execnet_bench.results.findings import Diagnosis

    monkeypatch.setattr("execnet_bench.inspecting.doctor.diagnose", lambda: Diagnosis([]))
    result = execnet.run(scaling(name="a.onnx"), scaling(name="b.onnx"))
    Path("rows.csv").write_text("1,2,3\n")
    Path("x.json").write_text('{"x": [1, 2, 3]}')
    Path("README.md").write_text(f"# Ours\n\n{result.report('markdown')}", "utf-8")
    before = contents()
    cli(words, slip).refused(2, slip or "would overwrite")
    with pytest.raises(execnet.UsageError, match="would overwrite"):
        result.save("a.onnx")
    assert contents() == before


def test_each_report_replaces_an_empty_file_and_then_itself(cli):
    for path in (*FILES.values(), "r.csv", "trace.json"):
        Path(path).touch()
    assert [cli("run", scaling(), REPORTS, "--csv r.csv --trace trace.json").code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("failing", "code"), [("run m.onnx -I 0", 2), ("run m.onnx -c cuda", 3)])
def test_a_measurement_stays_until_there_is_a_new_one_but_a_check_does_not(cli, fake, failing, code):
    raw = "--json r.json --csv r.csv --trace trace.json"
    cli("run", scaling(), raw)
    before = contents()
    assert cli(failing, raw).code == code
    assert contents() == before
    assert cli("run m.onnx -I 2 --check-consistency", raw).code == 0
    assert cli(failing, raw).code == code
    assert execnet.load_result("r.json").exit_code == code
