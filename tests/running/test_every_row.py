"""No inference is left out of a report."""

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
