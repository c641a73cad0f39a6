"""No inference is left out of a report."""

from execnet_bench.benchmarking import bench
from execnet_bench.stats import samples


def test_rows_that_cannot_fit_in_memory_are_refused(cli, monkeypatch):
    monkeypatch.setattr(samples, "_BYTES_PER_LISTED_ROW", 2**60)
    done = cli("run example:digits -I 5")
    done.refused(2, "do not fit in the free memory", "--format jsonl")


def test_a_run_has_room_for_all_its_rows(cli, monkeypatch):
    caps, made = [], samples.Samples.__init__

    def stop_at_the_first_room(self, grouping=None, *, cap=0, **details):
        caps.append(cap)
        made(self, grouping, cap=cap, **details)
        if cap:
            raise KeyboardInterrupt

    monkeypatch.setattr(samples.Samples, "__init__", stop_at_the_first_room)
    cli("run example:digits -N -I 1000001")
    assert caps[-1] == 1_000_001


def test_bench_writes_every_row_that_was_asked_for(cli, monkeypatch):
    monkeypatch.setattr(bench, "ROW_CAP", 10)
    command = "bench example:digits -I 25 --warmup 1"
    assert len(cli(command, "--json -").json["runs"][0]["samples"]["id"]) == 10
    assert len(cli(command, "--csv -").out.splitlines()) == 1 + 25
    assert cli(command, "--trace -").out.count('"cat": "inference"') == 25
    monkeypatch.setattr(bench, "most_rows", lambda: 20)
    assert "rows-left-out" in cli(command, "--csv r.csv").notices
