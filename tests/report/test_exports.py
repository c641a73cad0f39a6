import csv
import json
from pathlib import Path

import junitparser
import needs
import pytest
import yaml
from graphs import Builder
from support import scaling

import execnet_bench as execnet
from execnet_bench.cli.main import execnet as group
from execnet_bench.results.records import Column, Rows


@pytest.mark.parametrize("name", ["::error::x", " ::warning::x", "a##[error]x", "##vso[task.complete]"])
@pytest.mark.parametrize("form", ["plain", "csv", "markdown"])
def test_a_name_never_becomes_a_command_of_the_ci_runner(cli, fake, name, form):
    done = cli("compare", scaling(), scaling(3, name=f"./{name}.onnx"), "--max-abs-error 0 --format", form)
    for line in (done.out + done.err).splitlines():
        assert not line.lstrip().startswith("::")
        assert "##[" not in line
        assert "##vso[" not in line


SAVED = needs.ROOT / "tests/fixtures/format-1"
HOSTILE = "=<img src=x onerror=alert(1)>|[a](b)\x1b[31m$x$"


@pytest.fixture
def hostile():
    graph = Builder()
    graph.output(HOSTILE, graph.node("Abs", graph.input(f"{HOSTILE} in", [2]), name=HOSTILE), [2])
    result = execnet.run(graph.save(Path("m.onnx")), iterations=30, workers=2, check_consistency=True)
    result.runs[0].name = result.checks[0].run = HOSTILE
    result.runs.append(execnet.load_result(SAVED / "run.json").runs[0])
    result.save("hostile.json")
    return Path("hostile.json")


def test_names_stay_text(cli, hostile):
    done = cli("report", hostile, "--markdown r.md --csv r.csv --junit r.xml")
    assert "\x1b" not in done.out
    assert "\\x1b[31m" in done.out
    outside_code = Path("r.md").read_text("utf-8").split("```")[0]
    assert "=<img" not in outside_code
    assert r"\<img src=x onerror=alert(1)\>\|\[a\]" in outside_code
    with open("r.csv", encoding="utf-8") as file:
        assert next(csv.DictReader(file))["run"].startswith("'=<img")
    assert "<img" in next(iter(next(iter(junitparser.JUnitXml.fromfile("r.xml"))))).name


def test_junit_says_what_failed(cli):
    cli("report", SAVED / "gate.json", "--junit r.xml")
    (suite,) = junitparser.JUnitXml.fromfile("r.xml")
    (failed,) = [case for case in suite if not case.is_passed]
    assert (suite.failures, suite.tests) == (1, len(list(suite)))
    assert failed.result[0].message in failed.result[0].text
    assert "is slower than" in failed.result[0].message


def test_the_trackers_get_their_shapes_and_units(cli):
    cli(
        "report",
        SAVED / "bench.json",
        "--bencher b.json --github-benchmark s.json --github-benchmark-throughput t.json",
    )
    summary = execnet.load_result(SAVED / "bench.json").runs[0].summary
    latency = json.loads(Path("b.json").read_text())["encoder"]["latency"]
    assert latency["lower_value"] <= latency["value"] == summary.p50_ms * 1e6 <= latency["upper_value"]
    assert {"name": "encoder/p50", "unit": "ms", "value": summary.p50_ms}.items() <= json.loads(
        Path("s.json").read_text()
    )[0].items()
    assert json.loads(Path("t.json").read_text()) == [
        {"name": "encoder/throughput", "unit": "1/s", "value": summary.items_per_s}
    ]


def test_a_trace_has_a_lane_a_worker_and_queue_waits(cli):
    result = execnet.load_result(SAVED / "run.json")
    result.runs[0].samples.worker = Column([0, 1] * 4)
    result.save("r.json")
    events = cli("report r.json --trace -").json["traceEvents"]
    assert {each["args"]["name"] for each in events if each["name"] == "thread_name"} == {"worker 0", "worker 1"}
    phases = [each["ph"] for each in events if each["ph"] != "M"]
    assert phases.count("X") == phases.count("b") == phases.count("e") == 8


def test_the_gitlab_examples_command_is_ours():
    job = yaml.safe_load((needs.ROOT / "docs/ci/gitlab.yml").read_text())["models"]
    parsed = group.get_command(None, "gate").make_context("gate", job["script"][-1].split()[2:])
    assert parsed.params["junit"] == job["artifacts"]["reports"]["junit"]


def test_the_page_of_a_million_inferences_is_small(cli):
    result = execnet.load_result(SAVED / "run.json")
    counted, zeros = Column(range(10**6)), Column(bytes(8 * 10**6))
    result.runs[0].samples = Rows(counted, zeros, zeros, ["ok"] * 10**6, counted, counted, counted, zeros)
    from execnet_bench.report.html import html

    assert 50_000 < len("".join(html(result)).encode()) < 3_000_000


def test_every_kind_of_page_works_in_a_browser(cli, hostile):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=needs.program("chromium")).new_page(
            viewport={"width": 375, "height": 700}
        )
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", complaints.append)
        page.on("request", lambda request: request.url.endswith("/page.html") or complaints.append(request.url))
        for path in (*(SAVED / f"{kind}.json" for kind in ("bench", "gate", "sweep", "profile")), hostile):
            cli("report", path, "--html page.html")
            page.goto(Path("page.html").resolve().as_uri())
            assert page.locator("figure svg").count() > 0
            assert page.locator("h1 + p").inner_text().endswith((".", ")."))
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator("img").count() == 0
        assert "<img src=x" in page.inner_text("body")
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (complaints, len(backgrounds)) == ([], 2)
