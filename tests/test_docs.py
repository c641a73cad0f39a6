"""Every command and program in the docs runs, in the order of its page. Measurements are cut short."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import needs
import onnx
import pytest
import write_references
from fake_runtime import keep_children_in_process
from graphs import layers
from language_models import exported_by_genai

from execnet_bench.benchmarking import length, rate_search
from execnet_bench.benchmarking.bench import bench_here
from execnet_bench.cli.main import COMMANDS, JOBS
from execnet_bench.cli.main import execnet as group
from execnet_bench.comparing import compare, judging
from execnet_bench.settings import is_option
from execnet_bench.sources.locate import locate

PAGES = [needs.ROOT / "README.md", *sorted(needs.ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
# With one round or a tenth of a second, these may find either way.
TIMED_VERDICT = re.compile(r"execnet (compare|gate(?! --init)|sweep|report shard)|--require|--rate| -C ")


@pytest.fixture
def shell(cli, brief, monkeypatch, request, page):
    """Runs a line, in a folder that holds the models that the docs speak of."""
    for name in ("model", "old", "new"):
        shutil.copy(locate("example:encoder"), f"{name}.onnx")
    save_slower_copy("model.onnx", "slower.onnx")
    if page.stem == "language-models":
        exported_by_genai("smollm2")
    if page.stem == "litert":
        pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
        importlib.import_module("tflite_graphs").dense_layers(Path("model.tflite"), 2)
        layers(Path("model.onnx"), 2, 8)
    if page.stem == "gate":  # its verdicts are checked, so they come from whole comparisons on a scripted clock
        request.getfixturevalue("fake")
    else:
        monkeypatch.setattr(compare, "MAX_ROUNDS", 1)
        monkeypatch.setattr(judging, "must_rule_out", lambda _: None)  # which one round cannot do
        keep_children_in_process(monkeypatch)
    monkeypatch.setattr(rate_search, "RESOLUTION", 2)
    monkeypatch.setattr(rate_search, "FEWEST_TRIALS", 1)
    monkeypatch.setattr("execnet_bench.sweeping.choice.measured_afresh", measure_briefly)
    monkeypatch.setattr(length, "_SHORTEST_OPEN_SECONDS", 0)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")

    def run(line):
        for name in re.findall(r"hf:(\S+)", line):
            needs.hub_file(name)
        if "silero_vad.onnx" in line:
            shutil.copy(needs.silero(), ".")
        if not line.startswith("execnet "):
            needs.program("git")
            subprocess.run([needs.program("bash"), "-c", line], check=True, capture_output=True)
            return
        done = cli(shlex.join(shlex.split(re.sub(r"--duration \w+", "--duration 50ms", line), comments=True)[1:]))
        if stated := re.search(r"# exits (\d)", line):
            assert done.code == int(stated[1]), (line, done)
        else:
            assert done.code in ((0, 1) if TIMED_VERDICT.search(line) else (0,)), (line, done)
        assert done.out, line
        assert "Error: " not in done.err, (line, done)

    return run


def save_slower_copy(source, target):
    """With forty more nodes on its first output."""
    model = onnx.load(source)
    name = model.graph.output[0].name
    maker = next(node for node in model.graph.node if name in node.output)
    maker.output[list(maker.output).index(name)] = "step_0"
    for step in range(40):
        model.graph.node.append(onnx.helper.make_node("Neg", [f"step_{step}"], [f"step_{step + 1}"]))
    model.graph.node[-1].output[0] = name
    onnx.save(model, target)


def measure_briefly(subject):
    return bench_here([subject.with_options({"duration": "30ms"})])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_a_pages_commands_run(shell, page):
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if named := re.match(r"# (\w+\.(py|toml))\n", text):
            Path(named[1]).write_text(text, "utf-8")
        elif language in ("console", "text", "markdown"):  # output, or steps that a test of their own covers
            continue
        elif language == "python":
            for name in re.findall(r'"hf:(.+?)"', text):
                needs.hub_file(name)
            exec(text, {})
        elif "pip install" in text:
            scripts = "".join((needs.ROOT / name).read_text() for name in (".ci/run", "scripts/check_installs.sh"))
            assert text.strip() in scripts, "CI runs the set-up commands word for word"
        else:
            for line in text.replace("\\\n", "").splitlines():
                shell(line)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in ("armnn", "record")])
def test_help_is_grouped_and_its_examples_parse(cli, name):
    out = cli(name, "--help-all").out
    examples = [shlex.split(line) for line in out.partition("Examples:")[2].strip().splitlines()]
    assert "\nReports:\n" in out
    assert bool(examples)
    for words in examples:
        assert group.get_command(None, words[1]).make_context(name, words[2:]).command.name == name


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in ("armnn", "record")])
def test_the_short_help_fits_a_screen_and_the_long_one_has_every_flag(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = cli(name, "--help").out, cli(name, "--help-all").out
    assert len(short.splitlines()) <= 52
    assert "--help-all" in short
    assert "Examples:" in short
    options = [each for each in group.get_command(None, name).params if each.param_type_name == "option"]
    assert [flag for each in options for flag in each.opts if flag not in whole] == []


def test_the_main_help_lists_each_command_under_one_job(cli):
    grouped = [name for names in JOBS.values() for name in names if name in COMMANDS]
    assert sorted(grouped) == sorted(COMMANDS), "Put each command in JOBS, in cli/main.py"
    out = cli("--help").out.partition("Examples:")[0]
    assert re.findall(r"^  ([a-z]+)  ", out, re.M) == grouped
    assert [job for job in JOBS if f"\n{job}:\n" not in out] == []


def test_the_short_help_leaves_out_names_that_repeat_another(cli):
    short, whole = cli("run --help").out, cli("run --help-all").out
    assert "-d, --data " in short
    for repeat in ("--input-tensor-data", "--thread-pool-size", "--number-of-threads", "--model-path"):
        assert (repeat in short, repeat in whole) == (False, True)


def test_the_options_page_follows_the_declarations():
    written = (needs.ROOT / "docs/options.md").read_text("utf-8")
    assert written == write_references.options_page(), "Run scripts/write_references.py"


def test_links_and_flags_in_the_docs_exist():
    own = {
        flag
        for name in COMMANDS
        for each in group.get_command(None, name).params
        for flag in (*each.opts, *each.secondary_opts)
    }
    for page in PAGES:
        text = page.read_text("utf-8")
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (page.parent / target).read_text("utf-8") if target else text
            headings = re.findall(r"^#+ (.*)", linked.lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page, target, anchor)
        if page.stem != "other-tools":
            flags = set(re.findall(r"`(--[a-z][a-z0-9-]*)", text)) - own - {"--help", "--adapter"}
            assert not [flag for flag in flags if not is_option(flag)], page
