"""Copies of models do not stay in the temporary folder, however the process ends."""

import signal
import sys
from pathlib import Path

import needs
import psutil
import pytest
from support import commit, scaling, wait_for

pytestmark = needs.linux
HOLDING = """if True:
    import sys
    from execnet_bench.support import files
    print(files.scratch_root(), flush=True)
    if sys.argv[1:]:
        __import__("threading").Event().wait()"""


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path_factory.mktemp("temporary")))
    return folder


@pytest.mark.parametrize("signals", [["SIGKILL"], ["SIGTERM", "SIGINT"], ["SIGINT", "SIGINT"]])
def test_the_copy_of_a_baseline_is_removed(started, temporary, signals):
    scaling()
    Path("stuck.py").write_text("import os, threading\nos.mkdir('begun')\nthreading.Event().wait()")
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "git:main"\ninputs = "stuck.py:never"')
    commit()
    scaling(3)
    process = started("gate")
    wait_for(Path("begun").exists)
    assert list(temporary.rglob("m.onnx"))
    for name in signals:
        process.send_signal(getattr(signal, name))
    process.communicate(timeout=60)
    assert wait_for(lambda: not list(temporary.iterdir()))


def test_the_next_process_removes_what_was_left_but_no_folder_that_is_in_use(started, temporary):
    def start(*words):
        process = started(*words, program=[sys.executable, "-c", HOLDING])
        return process, Path(process.stdout.readline().decode().strip())

    (_, in_use), (killed, left) = start("stay"), start("stay")
    # As when a whole CI job is killed: the shell that waits to remove the folder goes too.
    (remover,) = (each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-1:] == [str(left)])
    remover.kill()
    killed.kill()
    killed.wait()
    (temporary / "execnet-of-another-program").mkdir()
    assert left.is_dir()
    start()[0].wait()
    assert {path.name for path in temporary.iterdir()} == {in_use.name, "execnet-of-another-program"}
