"""Each runtime option, seen from outside: threads in /proc, allocations that fail, files and logs."""

import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import needs
import onnx
import pytest
from graphs import Builder, layers
from support import identity, lookup, looping, scaling, spawned, wait_for

import execnet_bench as execnet
from execnet_bench.measuring.concurrency import concurrency
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject
from execnet_bench.runtimes.threads import plan_threads
from execnet_bench.support import system

ENGINES = pytest.mark.parametrize("engine", ["python", "native"])


def threads_now():
    return set(map(int, os.listdir("/proc/self/task")))


@pytest.fixture
def loaded():
    """Loads a model in this process, and gives the threads that this added."""
    models = []

    def load(model="example:encoder", engine="python", **options):
        settings = execnet.Settings.of(**options)
        assert engine == "python" or needs.native_engine()
        models.append(each := LoadedModel(Subject.of(str(model), settings)))
        each.prepare(concurrency(settings), 1)
        before = threads_now()
        each.load(engine)
        each.first_inference()
        return threads_now() - before

    yield load
    for each in models:
        each.close()


def observed(flags, expression, models="example:encoder"):
    """Evaluates `expression` in the measuring process, once the inferences have run."""
    Path("probe.py").write_text(f"import ctypes, os\ndef probe(inputs, outputs):\n    return {expression}\n")
    done = spawned("run", models, flags, "--postprocess probe.py:probe --json -")
    assert done.code == 0, done
    return done.json["runs"][0]["outputs"][0][0]["values"]


@needs.linux
@ENGINES
@pytest.mark.parametrize(
    ("options", "added"),
    [
        ({"threads": 1}, 0),
        ({"threads": 4}, 3),
        ({"threads": 1, "inter_op_threads": 3}, 2),
        ({"threads": 3, "workers": 2}, 2),
        ({"threads": 3, "workers": 2, "session_per_worker": True}, 4),
    ],
)
def test_thread_options_start_that_many_threads(loaded, engine, options, added):
    assert len(loaded(engine=engine, **options)) == added


@needs.two_cpus
def test_the_parallel_executor_has_a_pool_of_its_own(loaded):
    assert len(loaded(threads=1, parallel_execution=True)) > 0 or system.physical_cores() == 1


@needs.two_cpus
def test_thread_affinity_pins_the_runtimes_thread(loaded):
    cpu = system.allowed_cpus()[1]
    (thread,) = loaded(thread_affinity=[cpu])
    assert wait_for(lambda: os.sched_getaffinity(thread) == {cpu})


@needs.two_cpus
def test_pinned_workers_each_keep_to_one_cpu(monkeypatch):
    from execnet_bench.runtimes.bound import BoundMemory

    seen, both = set(), threading.Barrier(2, timeout=60)

    def execute(memory, request, real=BoundMemory.execute):
        seen.add(frozenset(os.sched_getaffinity(0)))
        both.wait()
        return real(memory, request)

    monkeypatch.setattr(BoundMemory, "execute", execute)
    execnet.run(identity(), workers=2, pin_workers=True, engine="python")
    assert seen == {frozenset([cpu]) for cpu in system.allowed_cpus()[:2]}


@needs.two_cpus
def test_cpus_restricts_the_whole_case():
    assert observed("--cpus 1", "len(os.sched_getaffinity(0))") == [1]


@needs.linux
def test_two_models_on_the_global_pool_add_no_threads():
    script = """
import os
from execnet_bench import Settings
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.concurrency import Concurrency
from execnet_bench.measuring.subject import Subject
settings = Settings.of(global_thread_pool=True, threads=4)
models = [LoadedModel(Subject.of(name, settings)) for name in ("example:encoder", "example:digits", "example:stream")]
print(len(os.listdir("/proc/self/task")))
for each, engine in zip(models, ENGINES):
    each.prepare(Concurrency(), 1)
    each.load(engine)
    each.first_inference()
    print(len(os.listdir("/proc/self/task")))
"""
    needs.native_engine()
    code = "ENGINES = 'python', 'python', 'native'" + script
    before, *after = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert after == [after[0]] * 3
    assert after[0] >= before + 3


def test_the_default_threads_share_the_quota_among_the_workers(monkeypatch):
    Path("proc/self").mkdir(parents=True)
    Path("proc/self/cgroup").write_text("0::/job\n")
    Path("cgroup/job").mkdir(parents=True)
    Path("cgroup/job/cpu.max").write_text("650000 100000\n")
    for name, value in {"PROC": Path("proc"), "CGROUP": Path("cgroup"), "allowed_cpus": lambda: [*range(64)]}.items():
        monkeypatch.setattr(system, name, value)
    monkeypatch.setattr(system, "physical_cores", lambda: 32)
    assert [plan_threads(execnet.Settings(), workers).count for workers in (1, 2, 4, 8)] == [6, 3, 1, 1]
    assert plan_threads(execnet.Settings(), 2).note == "chosen for 2 workers on 6 usable CPUs"


def log_of(flags, model="example:encoder"):
    """The runtime's own log."""
    done = spawned("run", model, "-N --log-severity verbose", flags)
    assert done.code == 0, done
    return done.err


@needs.two_cpus
def test_without_spinning_an_idle_thread_goes_to_sleep():
    def sleeps(spinning):
        each = LoadedModel(Subject.of("example:encoder", execnet.Settings.of(threads=2, spinning=spinning)))
        each.prepare(concurrency(each.settings), 1)
        before = threads_now()
        each.load()
        (thread,) = threads_now() - before
        for _ in range(100):
            each.execute(0)
        status = Path(f"/proc/self/task/{thread}/status").read_text()
        each.close()
        return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1])

    assert sleeps(False) > sleeps(True)


def test_the_log_has_its_id_and_is_otherwise_silent(cli):
    log = log_of("--log-id my-session --log-verbosity 1 --json r.json")
    assert ":my-session," in log
    assert "no-verbose-log" in [each["code"] for each in json.loads(Path("r.json").read_text())["notices"]]
    assert cli("run example:encoder --dim sequence=128").err == ""


def extensions(flags, models="example:encoder"):
    """The sizes of the blocks that the arenas took from the system."""
    return [int(size) for size in re.findall(r"Extended allocation by (\d+)", log_of(flags, models))]


def test_the_arena_starts_and_grows_as_asked():
    assert extensions("--arena-initial-chunk 3MiB")[0] == 3 * 2**20
    assert min(extensions("--arena-extend same-as-requested")) < 2**20 <= min(extensions("--shared-arena"))


def test_with_few_dead_bytes_allowed_a_chunk_is_shared():
    graph = Builder()
    large = graph.node("Expand", graph.input("x", [1]), [600 * 256])  # 600 KiB, and then half as much again
    graph.output("y", graph.node("Slice", large, [0], [300 * 256]))
    model = graph.save(Path("m.onnx"))
    counts = [
        len(extensions(f"--arena-max-dead-bytes {size} --arena-initial-chunk 1MiB", model)) for size in ("1KiB", "1GiB")
    ]
    assert counts == [1, 2]


def test_sessions_share_an_arena_only_when_asked():
    shared, apart = (
        extensions(flag, "example:digits example:stream") for flag in ("--shared-arena", "--no-shared-arena")
    )
    assert (len(shared), len(apart)) == (1, 2)


def test_the_system_allocator_has_no_arena():
    assert extensions("--allocator system") == []


def test_a_memory_pattern_is_one_more_block_on_the_second_run():
    flags = "-I 3 --arena-extend same-as-requested"
    assert len(extensions(f"{flags} --memory-pattern")) > len(extensions(f"{flags} --no-memory-pattern"))


@ENGINES
@pytest.mark.parametrize(("limit", "cause"), [("64KiB", "The weights alone"), ("8MiB", "The arena is full")])
def test_a_small_arena_gives_one_clear_error(cli, engine, limit, cause):
    assert engine == "python" or needs.native_engine()
    done = cli("run example:encoder --dim batch=64 --engine", engine, "--arena-max-mem", limit)
    done.refused(3, cause, "Raise --arena-max-mem")


@pytest.mark.parametrize("flags", ["--arena-extend double", "--arena-max-mem lots", "--arena-initial-chunk 4GiB"])
def test_a_bad_arena_value_never_reaches_the_runtime(cli, flags):
    cli("run example:digits", flags).refused(2, "Bad value")


@needs.linux
def test_mimalloc_really_serves_malloc(cli):
    needs.mimalloc()
    address = "ctypes.cast(ctypes.CDLL(None).malloc, ctypes.c_void_p).value"
    ranges = "(row for row in open('/proc/self/maps') if 'mimalloc' in row)"
    within = f"any(int(row[:12], 16) <= {address} < int(row[13:25], 16) for row in {ranges})"
    assert observed("--allocator mimalloc", within) == [True]
    cli("run example:digits --allocator mimalloc --mimalloc-path", needs.native_engine()).refused(3, "not mimalloc's")


@needs.linux
def test_absent_mimalloc_says_how_to_get_it(cli, monkeypatch):
    monkeypatch.setattr("ctypes.util.find_library", lambda _: None)
    monkeypatch.setattr(sys, "prefix", "absent")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    cli("run example:digits --allocator mimalloc").refused(3, "apt install libmimalloc2.0")


@needs.linux
def test_the_memory_figure_is_the_models():
    graph = Builder()
    graph.output("y", graph.node("ReduceSum", graph.node("Expand", graph.input("x", [1]), [25_000_000])))
    peak = spawned("run", graph.save(Path("m.onnx")), "--json -").json["runs"][0]["memory"]["peak_mb"]
    assert 100 <= peak < 135


def saved(model, **options):
    execnet.run(model, save_optimized_model="optimized.onnx", **options)
    return onnx.load("optimized.onnx").graph


def test_optimization_levels_and_config_entries_show_in_the_saved_model():
    def operators(**options):
        return {node.op_type for node in saved("example:digits", **options).node}

    assert "Identity" in operators(optimization_level="none")
    assert not {"Identity", "FusedGemm"} & operators(optimization_level="basic")
    assert "FusedGemm" in operators(optimization_level="extended")
    assert "FusedGemm" not in operators(session_config="optimization.disable_specified_optimizers=GemmActivationFusion")


@pytest.mark.parametrize("options", [{"fix_dim": "rows=5"}, {"fix_denotation": "DATA_BATCH=5"}])
def test_a_dimension_is_fixed_at_load(options):
    model = onnx.load(layers(Path("m.onnx"), 1, 4, "rows"))
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(model, "m.onnx")
    assert saved("m.onnx", **options).input[0].type.tensor_type.shape.dim[0].dim_value == 5


def test_custom_operators(cli):
    try:
        from onnxruntime_extensions import get_library_path
    except ImportError:
        needs.lacking("onnxruntime-extensions")
    graph = Builder()
    graph.output("y", graph.node("StringUpper", graph.input("x", [1], object), domain="ai.onnx.contrib"), [1], object)
    model = graph.save(Path("m.onnx"))
    cli("run", model).refused(3, "'ai.onnx.contrib'", "--custom-ops")
    assert "'ABC'" in cli("run", model, "--fill abc --custom-ops", Path(get_library_path())).out


def test_a_failure_is_one_sentence_with_the_rest_behind_it(cli):
    done = cli("run", lookup(), "--fill 7")
    assert done.code == 3
    assert done.err.count("\n") == 1
    assert "\x1b" not in done.err
    assert "  node: find" in cli("run m.onnx --fill 7 --verbose").err
    graph, failures = Builder(), []
    graph.output("y", graph.node("Reshape", graph.input("x", ["n"]), [7], name="fold"))
    execnet.run(graph.save(Path("m.onnx")), shape="3", fill="ones", on_error=failures.append).save("r.json")
    (failure,) = failures
    assert failure.node == "fold"
    assert failure.operator == "Reshape"
    assert failure.file.endswith("reshape_helper.h")
    assert "ReshapeHelper" in failure.function
    assert json.loads(Path("r.json").read_text())["errors"][0]["failure"]["line"] == failure.line > 0


@ENGINES
def test_a_timeout_ends_a_loop(cli, engine):
    assert engine == "python" or needs.native_engine()
    cli("run", looping(), "--fill 1000000000000 --timeout 50ms --engine", engine).refused(3, "--timeout 50ms")


def test_a_timeout_ends_one_long_node(cli):
    graph = Builder()
    image = graph.node("Expand", graph.input("x", [1]), [1, 1, 3000, 3000])
    graph.output("y", graph.node("LpPool", image, kernel_shape=[1500, 1500]))  # some hours' work
    cli("run", graph.save(Path("m.onnx")), "--timeout 300ms --threads 1").refused(3, "--timeout 300ms")


def test_runtime_stats_name_each_phase(cli, brief):
    err = cli("bench", scaling(), "--runtime-stats").err
    assert all(phase in err for phase in ("import", "load", "first inference", "steady state"))


@needs.linux
def test_telemetry_is_off_and_no_socket_is_open(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    sockets = (
        "sum('socket' in os.path.realpath(f'/proc/self/fd/{fd}') for fd in os.listdir('/proc/self/fd') if int(fd) > 2)"
    )
    assert observed("", f"[int(os.environ['ORT_DISABLE_TELEMETRY']), {sockets}]") == [1, 0]


def test_doctor_reports_with_advice(cli, monkeypatch):
    monkeypatch.setattr(system, "governor", lambda: "powersave")
    monkeypatch.setattr("execnet_bench.runtimes.onnx.native_engine.library_path", lambda: None)
    monkeypatch.setattr("execnet_bench.inspecting.doctor._NOISE_BLOCK_NS", 1_000_000)
    found = {each["topic"]: each for each in cli("doctor --json -").json["findings"]}
    assert {"onnxruntime", "providers", "usable CPUs", "CPU quota", "clock", "noise", "other work"} <= found.keys()
    assert "cpupower" in found["governor"]["advice"]
    assert found["native engine"]["value"] == "not built"
    assert "compiler" in found["native engine"]["advice"]


def test_off_linux_features_are_lost_but_not_the_program(cli, brief, monkeypatch):
    monkeypatch.setattr(system, "LINUX", False)
    for name in ("PROC", "CGROUP", "CPUS"):
        monkeypatch.setattr(system, name, Path("absent"))
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert [cli(command, "example:digits").code for command in ("run -P 2", "bench", "bench --rate 500")] == [0, 0, 0]
    cli("run example:digits --pin-workers").refused(2, "only on Linux")
