"""No output replaces an input, and every fault is given its right name."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import needs
import numpy as np
import psutil
import pytest
from graphs import Builder, layers
from support import scaling, spawned, wait_for, with_external_data

import execnet_bench as execnet
from execnet_bench.gating import cluster
from execnet_bench.process import interpreter
from execnet_bench.support import system


@pytest.fixture
def inputs():
    """A model with every kind of file that a command can read. Gives what they all hold."""
    with_external_data(scaling())
    scaling(name="old/m.onnx")
    execnet.run("m.onnx", save_inputs="in", output_dir="out", write_outputs_to_file="g.npy")
    Path("labels.txt").write_text("a\nb\nc\n")
    Path("x.txt").write_text("1 2 3")
    Path("mine.py").write_text("def make():\n    return {'x': [1, 2, 3]}\n")
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "old"\ndata = "x.txt"')
    Path("data").mkdir()
    np.save("data/x.npy", X)
    Path("data/y.txt").write_text("0 0 0")
    Path("link.npy").symlink_to("g.npy")
    os.link("g.npy", "hard.npy")
    Path("m.dot").symlink_to("x.txt")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx -w m.onnx",
        "run m.onnx -w old/../weights.bin",
        "run m.onnx --expect g.npy -w g.npy",
        "run m.onnx --expect y=link.npy -w ./g.npy",
        "run m.onnx --expect g.npy -w hard.npy",
        "run m.onnx --expect out --output-dir out",
        "run m.onnx -d in --save-inputs in",
        "run m.onnx -d in -w in/set_0/x.npy",
        "run m.onnx -d x=x.txt --csv x.txt",
        "run m.onnx --top-k 1 --labels labels.txt --markdown labels.txt",
        "run m.onnx --inputs mine.py:make --json mine.py",
        "run m.onnx -w r.json --json r.json",
        "run m.onnx --save-optimized-model weights.bin",
        "bench m.onnx --json weights.bin",
        "compare old/m.onnx m.onnx --candidate save-optimized-model=old/m.onnx",
        "gate --json execnet.toml",
        "gate --junit m.onnx",
        "gate --markdown old/m.onnx",
        "gate --json x.txt",
        "sweep m.onnx -d x.txt --json x.txt",
        "sweep m.onnx --vary data=x.txt,g.npy --json x.txt",
        "run m.onnx -d data/x.npy --expect data/y.txt -w data/y.txt",
        "profile m.onnx --trace weights.bin",
        "inspect m.onnx --json m.onnx",
        "armnn -c CpuAcc -m m.onnx -w m.onnx",
        "armnn -c CpuAcc -m m.onnx -d x.txt -w x.txt",
        "armnn -c CpuAcc -m m.onnx -C g.npy -w g.npy",
        "armnn -c CpuAcc -m m.onnx -d x.txt -v",
    ],
)
def test_no_output_replaces_an_input(cli, inputs, command):
    before = inputs()
    done = cli(command)
    assert done.code == (1 if command.startswith("armnn") else 2)
    assert "would overwrite" in done.out + done.err
    assert inputs() == before


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx -d in/set_0 --json in/set_0/result.json",
        "run m.onnx -d in --output-dir in/../out -w g.npy",
        "run m.onnx --expect out/inference_0 --output-dir .",
        "run m.onnx --json /dev/null --csv /dev/null",
    ],
)
def test_an_earlier_output_may_be_replaced(cli, inputs, command):
    assert [cli(command).code for _ in range(2)] == [0, 0]


@needs.linux
def test_a_child_that_crashes_in_the_middle_of_a_sweep_is_a_failed_row(cli, monkeypatch):
    from execnet_bench.comparing.rounds import _Processes

    def measure(processes, *arguments, real=_Processes.measure, **options):
        for side, child in processes._children.items():
            if side.name == "seed=1":
                os.kill(child._process.pid, signal.SIGKILL)
        return real(processes, *arguments, **options)

    monkeypatch.setattr(_Processes, "measure", measure)
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 2)
    cases = cli("sweep example:digits --threads 1 --vary seed=0,1 --json -").json["sweep"]["cases"]
    assert {case["name"]: case["status"] for case in cases} == {"seed=0": "best", "seed=1": "failed"}


@pytest.mark.parametrize("command", ["run -P 2", "run -n -I 2", "bench -P 2", "bench --rate 10"])
def test_an_error_while_a_worker_starts_is_one_error(cli, monkeypatch, command):
    def refuse(*_):
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(system, "pin_thread", refuse)
    monkeypatch.setattr(system, "LINUX", True)
    cli(command, "example:digits --pin-workers").refused(3, "Invalid argument")


@needs.linux
def test_a_hang_up_saves_the_result_and_leaves_no_temporary_folder(started, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the child would rightly ignore it
    process = started("compare example:digits example:digits --tolerance 0.01% --budget 1h --json r.json")
    signal.signal(signal.SIGHUP, before)

    def is_in_a_round():
        with suppress(psutil.NoSuchProcess):
            return any(child.status() == psutil.STATUS_STOPPED for child in process.children(recursive=True))

    wait_for(is_in_a_round)  # before that, there is no result to save
    assert any(temporary.iterdir())
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGHUP
    assert not execnet.load_result("r.json").complete
    assert not list(temporary.iterdir())


@needs.linux
@pytest.mark.parametrize(
    "command", ["profile", "run --save-optimized-model o.onnx", "run --save-optimized-model o.ort"]
)
def test_a_full_disk_is_named(command):
    import resource

    model = layers(Path("m.onnx"), 4, 64)
    done = spawned(command, model, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    done.refused(3, "Free some space on the disk")
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]


def test_a_quote_in_a_nodes_name_profiles_on_the_oldest_runtime(cli):
    graph = Builder()
    graph.output("y", graph.node("Abs", graph.input("x", [3]), name='say "a\\b"'), [3])
    done = cli("profile", graph.save(Path("m.onnx")), "-I 2 --json - --python", needs.prepared("oldest"))
    assert done.json["runs"][0]["profile"]["nodes"][0]["name"] == 'say "a\\b"'


@pytest.mark.parametrize("name", ["::error::x", " ::warning::x", "a##[error]x", "##vso[task.complete]"])
@pytest.mark.parametrize("form", ["plain", "csv", "markdown"])
def test_a_name_never_becomes_a_command_of_the_ci_runner(cli, fake, name, form):
    done = cli("compare", scaling(), scaling(3, name=f"./{name}.onnx"), "--max-abs-error 0 --format", form)
    for line in (done.out + done.err).splitlines():
        assert not line.lstrip().startswith("::")
        assert "##[" not in line
        assert "##vso[" not in line


@pytest.fixture
def hub(monkeypatch):
    """Like the real one, its cache holds links. Gives the revisions that were asked for."""
    with_external_data(scaling(3, name="origin/onnx/m.onnx"))
    revisions = []

    def download(_repository, name, *, revision, local_dir):
        revisions.append(revision)
        target = Path(local_dir or "cache/snapshots/abc123", name).absolute()
        target.parent.mkdir(parents=True, exist_ok=True)
        if local_dir:
            target.write_bytes(Path("origin", name).read_bytes())
        elif not target.exists():
            target.symlink_to(Path("origin", name).absolute())
        return str(target)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *parts: Path("assets", *parts))
    return revisions


def test_a_hub_model_with_external_weights_runs_on_the_oldest_runtime(cli, hub):
    done = cli("run hf:owner/repo@refs%2Fpr%2F1/onnx/m.onnx --fill ones --python", needs.prepared("oldest"))
    assert "= 3.0 3.0 3.0" in done.out
    assert hub[0] == "refs/pr/1"
    assert set(hub[1:]) == {"abc123"}, "every other file comes from the same commit"


def test_a_gated_repository_says_to_log_in(cli, monkeypatch):
    class Refused(Exception):
        response = SimpleNamespace(status_code=401)

    def download(*_, **__):
        raise Refused("401 Client Error")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    cli("run hf:owner/repo/m.onnx").refused(2, "hf auth login")


def test_dasks_own_settings_do_not_reach_a_measuring_process(monkeypatch):
    import distributed  # noqa: F401  (it brings its defaults into Dask's configuration)

    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    with interpreter.withholding(cluster._set_by_dask()):
        variables = interpreter.variables(execnet.Settings())
    assert "MALLOC_TRIM_THRESHOLD_" not in variables
    assert variables["OMP_NUM_THREADS"] == "7", "the user's own value stays"


def test_print_gives_every_metric_in_order(cli):
    done = cli("bench example:digits -I 50 --warmup 1 --print p99 --print p50 --json r.json")
    run = execnet.load_result("r.json").runs[0]
    assert [float(line) for line in done.out.split()] == pytest.approx([run.metric("p99"), run.metric("p50")], abs=1e-6)


X = np.array([1, 2, 3], np.float32)


@pytest.mark.parametrize("data", [{"x": X}, X, [{"x": X}], [X], {"x": [1, 2, 3]}, [1, 2, 3]], ids=str)
def test_the_python_api_takes_arrays(data):
    result = execnet.run(scaling(), data=data, expect={"y": 2 * X})
    assert result.runs[0].outputs[0][0].values == [2, 4, 6]
    assert [check.held for check in result.checks] == [True]
    assert execnet.run("m.onnx", data=data, expect=X).exit_code == 1
