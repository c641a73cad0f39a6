import csv
import json
import shlex
from pathlib import Path

import needs
import pytest
from support import identity, looping, scaling

import execnet_bench as execnet
from execnet_bench.measuring import surroundings
from execnet_bench.support import system

pytestmark = pytest.mark.usefixtures("brief")


def test_the_report_has_every_figure(cli):
    out = cli("bench example:digits -I 200").out
    for phrase in ("loading time", "p99", "95% from", "throughput", "first inference", "CPU use", "memory", "stopped"):
        assert phrase in out
    assert "Back to back, without queueing. The interval covers this run only" in out


def test_counts_are_obeyed_by_every_worker_together(cli):
    run = cli("bench", identity(), "-P 2 -I 101 --warmup 7 --csv rows.csv --json -").json["runs"][0]
    assert (run["summary"]["count"], run["warmup"], set(run["samples"]["worker"])) == (
        101,
        "7 inferences, as asked",
        {0, 1},
    )
    with open("rows.csv") as file:
        assert sorted(int(row["id"]) for row in csv.DictReader(file)) == [*range(101)]


@pytest.mark.parametrize(
    ("limit", "code"),
    [("p50<1h", 0), ("p99<1ns", 1), ("throughput>1e12", 1), ("load<1h", 0), ("memory<1TB", 0), ("p99<20", 2)],
)
def test_limits_decide_the_exit_code(cli, limit, code):
    assert cli("bench", identity(), "-I 50 --require", limit).code == code


def test_print_gives_one_bare_number(cli):
    done = cli("bench", identity(), "--print p50 --json r.json")
    assert float(done.out) == pytest.approx(execnet.load_result("r.json").runs[0].summary.p50_ms, abs=1e-6)


def test_the_saved_command_reproduces_the_workload(cli):
    first = cli("bench example:encoder -I 5 --threads 1 --json -").json
    again = cli(shlex.join(first["command"][1:]), "--json -").json["runs"][0]
    assert (again["workload_sha256"], again["threads"]) == (first["runs"][0]["workload_sha256"], 1)


def test_an_open_loop_keeps_its_schedule_and_shows_the_parts(cli):
    run = cli("bench", identity(), "--rate 500 --arrival constant -I 20 --json -").json["runs"][0]
    times = run["samples"]["scheduled_ns"]
    assert [time - times[0] for time in times] == [2_000_000 * at for at in range(20)]
    assert [part["name"] for part in run["pace"]["parts"]] == ["service", "queue wait", "our lateness"]


def test_overload_fails_with_a_message(cli):
    done = cli("bench", looping(), "--fill 2000 --rate 1000000 --duration 1h")
    assert done.code == 1
    assert "overloaded" in done.out


def test_find_rate_fails_when_no_rate_holds(cli):
    done = cli("bench example:encoder --find-rate --require 'max<1ns' --duration 20ms")
    assert done.code == 1
    assert "none of the rates tried" in done.out


def test_a_busy_or_throttled_machine_is_warned_about(monkeypatch):
    ticks = iter(range(0, 10**6, 1000))
    monkeypatch.setattr(system, "machine_cpu_seconds", lambda: next(ticks))
    monkeypatch.setattr(system, "throttled_periods", lambda: next(ticks))
    monkeypatch.setattr(surroundings.pauses, "working_seconds_since", lambda _: 1.0)
    assert [each.code for each in surroundings.Surroundings().notices()] == ["throttled", "busy-machine"]


@needs.linux
def test_a_cold_start_is_split_into_parts_and_can_be_limited(cli, monkeypatch):
    evicted = []
    monkeypatch.setattr(system.os, "posix_fadvise", lambda *arguments: evicted.append(arguments))
    done = cli("bench", scaling(), "--cold 1 --evict-cache --require 'cold<1ms' --json -")
    cold = done.json["runs"][0]["cold"]
    assert (done.code, len(evicted), list(cold["parts_ms"])) == (
        1,
        1,
        ["interpreter", "import", "load", "first inference"],
    )
    assert cold["total_ms"] == pytest.approx(sum(cold["parts_ms"].values()))
    assert cold["peak_mb"] > 10


def test_the_api_returns_what_json_saves(cli):
    execnet.measure("example:digits", iterations=5).save("api.json")
    ours, theirs = json.loads(Path("api.json").read_text()), cli("bench example:digits -I 5 --json -").json
    assert (ours["command"], ours["runs"][0].keys()) == (theirs["command"], theirs["runs"][0].keys())
    with pytest.raises(execnet.UsageError, match="no effect on bench"):
        execnet.measure("example:digits", top_k=3)
