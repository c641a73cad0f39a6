"""What only a real process shows: imports, signals, pipes, terminals, locales and limits."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import needs
import psutil
import pytest
from graphs import Builder
from support import EXECNET, identity, looping, spawned, wait_for

pytestmark = needs.linux


def imports_of(arguments):
    err = spawned(arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).err
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in err.splitlines()}


def test_heavy_libraries_are_imported_only_where_they_are_used():
    assert not imports_of("run --help") & {"numpy", "onnxruntime", "rich"}
    running = imports_of("run example:digits --json r.json")
    assert "onnxruntime" in running
    assert not running & {"onnx", "rich", "ml_dtypes", "PIL", "matplotlib"}
    assert "onnxruntime" not in imports_of("report r.json")


def is_working(process):
    """This much CPU time is far past its start-up."""
    return max(each.cpu_times().user for each in (process, *process.children())) > 1.5


@pytest.mark.parametrize(
    ("command", "number"),
    [("run -P 2 -I 5000000 -N", signal.SIGINT), ("bench --warmup 1 --duration 1h --timeout 1h", signal.SIGTERM)],
)
def test_a_signal_saves_what_was_measured(started, command, number):
    process = started(command, "example:encoder --json r.json")
    wait_for(lambda: is_working(process))
    children = process.children()
    process.send_signal(number)
    process.communicate(timeout=60)
    result = json.loads(Path("r.json").read_text())
    assert process.returncode == 128 + number
    assert result["complete"] is False
    assert result["runs"][0]["summary"]["count"] > 0
    assert not any(each.is_running() for each in children)


def test_a_signal_that_was_only_noted_stops_the_next_child(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.support.interrupts._received", signal.SIGTERM)
    done = cli("compare example:digits example:digits")
    assert (done.code, done.out) == (128 + signal.SIGTERM, "")


def test_a_signal_that_surfaces_as_an_import_error_is_an_interruption(cli, monkeypatch):
    def broken_import():
        monkeypatch.setattr("execnet_bench.support.interrupts._received", signal.SIGINT)
        raise ImportError("PyCapsule_Import could not import module")

    monkeypatch.setattr("execnet_bench.support.system.import_numpy_without_threads", broken_import)
    done = cli("run example:digits")
    assert (done.code, done.err) == (128 + signal.SIGINT, "Warning: Interrupted.\n")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_no_child_or_fork_server_outlives_a_killed_parent_even_when_suspended(started):
    def pair():
        with suppress(psutil.NoSuchProcess):
            children = process.children(recursive=True)
            return any(each.status() == psutil.STATUS_STOPPED for each in children) and children

    process = started("compare example:digits example:digits --tolerance 0.01% --budget 1h")
    children = wait_for(pair)
    process.kill()
    process.communicate(timeout=60)
    assert wait_for(lambda: all(map(is_gone, children)))


def test_a_killed_child_is_one_clear_error(started):
    process = started("run", looping(), "--fill 1000000000000 --timeout 1h")

    def measuring():
        with suppress(psutil.NoSuchProcess):  # a shell is started too, and ends at once
            return [each for each in process.children() if "process.server" in " ".join(each.cmdline())]

    wait_for(measuring)[0].kill()
    assert b"was killed (SIGKILL)" in process.communicate(timeout=60)[1]
    assert process.returncode == 3


def test_a_closed_pipe_is_quiet(started):
    process = started("run example:digits -I 5000")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60)) == (b"", 0)


def test_a_full_disk_leaves_the_earlier_result_whole():
    import resource

    spawned("run example:digits --json r.json")
    earlier = Path("r.json").read_text()
    done = spawned(
        "run example:digits -I 500 -N --json r.json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    done.refused(3, "Cannot write r.json")
    assert [path.read_text() for path in Path().iterdir()] == [earlier]
    with open("/dev/full", "w") as full:
        printing = subprocess.run([*EXECNET, "example:digits"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (printing.returncode, printing.stderr) == (3, "Error: Cannot write the output: No space left on device.\n")


def test_a_folder_that_cannot_be_written_is_refused_first(cli):
    done = cli("run example:digits --json /proc/r.json")  # not even root may write there
    done.refused(3, "Cannot write /proc/r.json")
    assert not done.out


def test_any_path_works_in_an_ascii_locale():
    model = identity(name="模型 é/m.onnx")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = spawned("bench", model, "-I 20 --warmup 1 --json r.json", env=ascii_only)
    assert done.code == 0, done
    assert done.out.isascii(), done
    assert json.loads(Path("r.json").read_bytes())["runs"][0]["model"]["source"] == "模型 é/m.onnx"


def test_on_one_cpu_an_inference_gets_one_thread():
    one = {min(os.sched_getaffinity(0))}
    result = spawned("run example:digits -P 2 --json -", preexec_fn=lambda: os.sched_setaffinity(0, one)).json
    assert (result["machine"]["usable_cpus"], result["runs"][0]["threads"]) == (1, 1)


def test_memory_running_out_is_one_clear_error():
    import resource

    graph = Builder()
    graph.output("y", graph.node("Expand", graph.input("x", [1]), [2**35]))
    done = spawned(
        "run", graph.save(Path("m.onnx")), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
    )
    done.refused(3, "Memory ran out")


@pytest.mark.parametrize("plain", [False, True])
def test_a_terminal_gets_a_timeline(plain):
    import pty

    ours, theirs = pty.openpty()
    variables = {"TERM": "xterm-256color", "PYTHONUTF8": "1", "NO_COLOR": "1" if plain else ""}
    process = subprocess.Popen(
        [*EXECNET, "example:digits", "-P", "2", "-I", "4"], stdout=theirs, env=os.environ | variables
    )
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            screen += chunk
    assert process.wait() == 0
    assert "█" in screen.decode()
    assert (b"\x1b[32m" in screen) != plain


def test_a_link_named_executenetwork_is_armnn():
    Path("ExecuteNetwork").symlink_to(shutil.which("execnet", path=Path(sys.executable).parent))
    done = subprocess.run(["./ExecuteNetwork", "-c", "CpuRef", "-m", identity()], capture_output=True, text=True)
    assert "\ny: 0.000000 0.000000 0.000000 \n" in done.stdout


@pytest.mark.parametrize(
    ("typed", "offered"), [("be", "bench"), ("bench --allo", "--allocator"), ("run --mode fu", "futures")]
)
def test_shell_completion(typed, offered):
    variables = {
        "_EXECNET_COMPLETE": "bash_complete",
        "COMP_WORDS": f"execnet {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert spawned(env=os.environ | variables).out.split() == [f"plain,{offered}"]
