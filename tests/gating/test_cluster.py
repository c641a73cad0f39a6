"""A real Dask scheduler and two workers on this machine."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import needs
import psutil
from support import scaling, wait_for, with_external_data

import execnet_bench as execnet
from execnet_bench.gating import cluster
from execnet_bench.process import interpreter

# The first call stays until its worker is killed. Every call notes whether another case runs beside it.
INPUTS = """
import fcntl, os, pathlib, threading
marks = pathlib.Path({marks!r})
alone = open(marks / "alone", "a")
fcntl.flock(alone, fcntl.LOCK_EX | fcntl.LOCK_NB)

def ones():
    with open(marks / "places", "a") as places:
        print(os.getcwd(), file=places)
    if not (marks / "victim").exists():
        (marks / "pid").write_text(str(os.getppid()))
        (marks / "pid").rename(marks / "victim")
        threading.Event().wait()
    return {{"x": [1, 1, 1]}}
"""


@needs.linux
def test_cases_run_on_workers_and_a_lost_one_runs_again(started, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("DASK_LOGGING__DISTRIBUTED", "critical")
    dask = [shutil.which("dask", path=Path(sys.executable).parent)]
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file dask.json"
    started("scheduler --port 0", local, program=dask)
    for _ in range(2):
        started("worker --no-nanny --nthreads 2", local, program=dask)
    with_external_data(scaling(2, name="suite/models/right.onnx"))
    scaling(3, name="suite/models/wrong.onnx")
    Path("suite/y.txt").write_text("2 2 2")
    Path("suite/mine.py").write_text(INPUTS.format(marks=str(tmp_path)))
    Path("suite/execnet.toml").write_text(
        'model = "models/*.onnx"\ninputs = "mine.py:ones"\nexpect = "y.txt"\nwarmup = 1'
    )
    wait_for(lambda: Path("dask.json").exists() and Path("dask.json").read_text().endswith("}"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            execnet.gate, "suite/execnet.toml", cluster=json.loads(Path("dask.json").read_text())["address"]
        )
        wait_for(lambda: Path("victim").exists() or running.done())
        assert not running.done(), running.result().errors
        psutil.Process(int(Path("victim").read_text())).kill()
        result = running.result()
    assert not result.errors
    assert {check.run: check.held for check in result.checks} == {"models/right.onnx": True, "models/wrong.onnx": False}
    assert [run.machine.name for run in result.runs] == [result.machine.name] * 2
    places = Path("places").read_text().splitlines()
    assert len(set(places)) == 3, "each ran on its own shipped copy"
    assert str(tmp_path / "suite") not in places, "each ran on its own shipped copy"


# On the first machine, a case stays until all the others have run.
MEETING = """
import hashlib, os, pathlib, threading
marks = pathlib.Path({marks!r})

def ones():
    (marks / f"{{os.environ['MACHINE']}}-{{hashlib.sha256(os.getcwdb()).hexdigest()}}").touch()
    while os.environ["MACHINE"] == "first" and not (marks / "go").exists():
        threading.Event().wait(0.02)
    return {{"x": [1, 1, 1]}}
"""


@needs.linux
def test_a_machine_that_joins_late_takes_cases_from_one_with_many_threads(started, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_LOGGING__DISTRIBUTED", "critical")
    dask = [shutil.which("dask", path=Path(sys.executable).parent)]
    local = "--no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file dask.json"

    def join(name, host):
        Path(name).mkdir()
        with monkeypatch.context() as own:
            own.setenv("MACHINE", name)
            own.setenv("TMPDIR", str(tmp_path / name))
            started(f"worker --no-nanny --nthreads 16 --host {host}", local, program=dask)

    started("scheduler --port 0 --host 127.0.0.1", local, program=dask)
    join("first", "127.0.0.1")
    for name in "abc":
        scaling(name=f"{name}.onnx")
    (marks := tmp_path / "marks").mkdir()
    Path("y.txt").write_text("2 2 2")
    Path("mine.py").write_text(MEETING.format(marks=str(marks)))
    Path("execnet.toml").write_text(
        'model = "*.onnx"\ninputs = "mine.py:ones"\nexpect = "y.txt"\nwarmup = 1\niterations = 5'
    )
    wait_for(lambda: Path("dask.json").exists() and Path("dask.json").read_text().endswith("}"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(execnet.gate, cluster=json.loads(Path("dask.json").read_text())["address"])
        try:
            wait_for(lambda: any(marks.glob("first-*")) or running.done())
            join("second", "127.0.0.2")
            wait_for(lambda: len(list(marks.glob("second-*"))) == 2 or running.done())
        finally:
            (marks / "go").touch()
        assert running.result().exit_code == 0
    assert sorted(path.name.partition("-")[0] for path in marks.iterdir()) == ["first", "go", "second", "second"]


def test_dasks_own_settings_do_not_reach_a_measuring_process(monkeypatch):
    import distributed  # noqa: F401  (it brings its defaults into Dask's configuration)

    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    with interpreter.withholding(cluster._set_by_dask()):
        variables = interpreter.variables(execnet.Settings())
    assert "MALLOC_TRIM_THRESHOLD_" not in variables
    assert variables["OMP_NUM_THREADS"] == "7", "the user's own value stays"
