"""Input sets that are read as they are needed."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image
from support import identity, picture

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.off_the_clock import close_gaps
from execnet_bench.measuring.shared_inputs import model_on
from execnet_bench.measuring.subject import Subject
from execnet_bench.settings import Settings
from execnet_bench.stats.samples import ROW
from execnet_bench.support import clock
from execnet_bench.tensors import images
from execnet_bench.tensors.compare import identical
from execnet_bench.workload import lazy, plan
from execnet_bench.workload.lazy import Reading


def pictures(count):
    Path("d").mkdir()
    for number in range(count):
        Image.new("RGB", (4, 4), (number, 0, 0)).save(f"d/{number}.png")
    return identity((1, 3, 4, 4))


def planned(model, reading, **options):
    return LoadedModel(Subject.of(str(model), Settings.of(**options)), reading=reading).workload


@pytest.fixture
def crowded(monkeypatch):
    """No data fits comfortably."""
    monkeypatch.setattr(lazy, "SMALL_BYTES", 0)
    monkeypatch.setattr(lazy, "_SHARE_OF_MEMORY", 2**60)
    monkeypatch.setattr(plan, "SMALL_BYTES", 0)


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], images.read_image
    monkeypatch.setattr(
        images, "read_image", lambda path, *rest, **more: paths.append(path) or read(path, *rest, **more)
    )
    return paths


def in_folder(path, value):
    path.mkdir()
    np.save(path / "x.npy", value)


WRITERS = {
    "npy": np.save,
    "npz": lambda path, value: np.savez(path, x=value),
    "json": lambda path, value: path.write_text(json.dumps({"x": value.tolist()})),
    "txt": np.savetxt,
    "bin": lambda path, value: value.astype(np.float32).tofile(path),
    "wav": lambda path, value: soundfile.write(path, np.tile(value, 20), 16000),
    "set": in_folder,
}


@pytest.mark.parametrize("kind", [*WRITERS, "generated"])
def test_lazy_sets_are_the_same_sets(crowded, kind):
    Path("d").mkdir()
    for number in range(3 if kind in WRITERS else 0):
        WRITERS[kind](Path(f"d/{number}.{kind}"), np.linspace(0, 0.1 * number, 4 + number))
    model = identity((1, 32) if kind == "wav" else (1, "n"))
    options = {"data": "d"} if kind in WRITERS else {"input_sets": 3, "dim": "n=2,5"}
    ahead, late = (planned(model, reading, **options) for reading in (Reading.AHEAD, Reading.IF_THEY_FIT))
    late = pickle.loads(pickle.dumps(late))
    assert ahead.binds_ahead and not late.binds_ahead
    assert identical(list(late.sets), ahead.sets)
    assert (late.fingerprint(), late.origins, late.unit) == (ahead.fingerprint(), ahead.origins, ahead.unit)


def test_what_is_given_once_is_held_once(crowded):
    pictures(3)
    for name in ("a", "b"):
        np.save(f"d/{name}.npy", np.zeros((1, 3, 2, 2), np.float32))
    np.save("t.npy", np.zeros(1, np.float32))
    sets = planned(picture(3, timestep=True), Reading.IF_THEY_FIT, data=["d/*.npy", "t.npy"]).sets
    assert np.shares_memory(sets[0]["timestep"], sets[1]["timestep"])


def test_one_inference_reads_one_image(cli, reads):
    assert cli("run", pictures(70), "-d d -I 1").code == 0
    assert reads == [Path("d/0.png")]


@pytest.mark.parametrize(("count", "mode"), [(3, ""), (70, "-P 2")])
def test_an_unreadable_image_fails_alone(cli, count, mode):
    model = pictures(count)
    Path("d/0.png").write_bytes(b"no picture")
    done = cli("run", model, f"-d d {mode} --json -")
    assert done.code == 2 and "0.png" in done.out
    assert json.loads(done.out)["runs"][0]["summary"]["count"] == count - 1


def test_options_that_suit_no_image_are_refused_at_once(cli):
    done = cli("run", pictures(70), "-d d --mean 1,2")
    assert done.code == 2 and not done.out


@pytest.mark.parametrize("workers", [0, 2])
def test_bench_leaves_the_reading_out(crowded, brief, monkeypatch, workers):
    model, read, now, cpu, spent = pictures(10), images.read_image, clock.now_ns, clock.cpu_ns, [0]

    def slowly(*arguments, **more):
        spent[0] += 1000 * 10**9
        return read(*arguments, **more)

    monkeypatch.setattr(images, "read_image", slowly)
    monkeypatch.setattr(clock, "now_ns", lambda: now() + spent[0])
    monkeypatch.setattr(clock, "cpu_ns", lambda: cpu() + spent[0])
    run = execnet.measure(model, data="d", iterations=20, workers=workers, engine="python", warmup=1).runs[0]
    assert sorted(run.samples.input_set) == sorted([*range(10)] * 2)
    assert run.summary.throughput_per_s == pytest.approx(max(1, workers) * 1e3 / run.summary.mean_ms, rel=0.01)


def test_a_candidate_reads_the_baselines_sets_late_too(crowded, reads):
    model = pictures(5)
    shared = planned(model, Reading.IF_THEY_FIT, data="d")
    other, _ = model_on(Subject.of(str(model), Settings()), shared)
    assert len(reads) == 1
    assert identical(list(pickle.loads(pickle.dumps(other.workload.sets))), list(shared.sets))


def test_a_block_leaves_the_binding_out():
    rows = np.zeros(4, ROW)
    rows["worker"], rows["start"], rows["end"] = [0, 1, 0, 1], [0, 0, 30, 30], [10, 10, 40, 40]
    assert close_gaps(rows) == 0.5
    assert rows["end"].tolist() == [10, 10, 20, 20]


def test_a_rate_reads_ahead(crowded):
    assert planned(pictures(3), Reading.IF_THEY_FIT, data="d", rate=10).binds_ahead
