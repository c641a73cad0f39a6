"""`record`, on real applications in processes of their own."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from fake_runtime import keep_children_in_process
from graphs import Builder, layers
from onnx import helper
from support import EXECNET, WINDOWS, spawned, wait_for

from execnet_bench.comparing import compare
from execnet_bench.recording import stored
from execnet_bench.recording.agent import journal
from execnet_bench.recording.finishing import finish
from execnet_bench.recording.reading import index_of, parts_of

on_posix = pytest.mark.skipif(WINDOWS, reason="It needs fork and signals")
START = """
import os, sys, signal, numpy as np, onnxruntime as ort
def rows(count, value=1): return np.full((count, 4), value, np.float32)
"""


def application(code, start=START):
    layers(Path("m.onnx"), 1, 4, "n")
    Path("app.py").write_text(start + textwrap.dedent(code))
    return Path(sys.executable), "app.py"


def calls_of(part):
    return {next(iter(each.inputs.values())): each.calls for each in part.model.shapes}


def values_of(part):
    return [np.load(call.values)["0"] for call in part.calls()]


@on_posix
def test_every_way_of_calling_a_session_is_recorded_and_the_application_is_unchanged(cli):
    command = application("""
        import random, threading
        random.seed(1)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.enable_mem_pattern = 2, False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("ep.context_file_path", "elsewhere")
        session, x = ort.InferenceSession(open("m.onnx", "rb").read(), options), rows(1)
        for x[:] in (1, 2, 3):
            print(session.run(None, {"x": x})[0])
        binding, x = session.io_binding(), rows(2, -4)
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        session.run_with_iobinding(binding)
        binding.clear_binding_outputs(), binding.bind_output("y"), binding.bind_cpu_input("x", rows(3, 5))
        session.run_with_iobinding(binding)
        session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(rows(4, 6))})
        ended = threading.Event()
        session.run_async(None, {"x": rows(5, 7)}, lambda *_: ended.set(), None)
        ended.wait()
        try:
            session.run(None, {"x": [[1], [2, 3]]})
        except Exception as error:
            print(type(error))
        plain = ort.InferenceSession("m.onnx")
        threads = [threading.Thread(target=lambda: [plain.run(None, {"x": rows(6)}) for _ in range(50)]) for _ in "abc"]
        [each.start() for each in threads], [each.join() for each in threads]
        if not os.fork():
            plain.run(None, {"x": rows(6)})
            os._exit(0)
        os.wait()
        print(x, random.random(), input(), sys.modules["sitecustomize"].OWN, sys.path)
        sys.exit(7)
    """)
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("OWN = 'ran'")
    how = {"env": os.environ | {"PYTHONPATH": "own"}, "input": b"typed\n"}
    alone = subprocess.run(command, capture_output=True, **how)
    done = spawned("record --to rec --", *command, **how)
    assert (done.code, done.out) == (7, alone.stdout.decode())
    assert "typed ran" in done.out
    assert "Warning:" not in done.err.partition("The application")[2]
    assert "(1..5)x4" in done.err
    parts = {part.name: part for part in parts_of(Path("rec"))}
    assert calls_of(parts["m"]) == {(6, 4): 151}
    assert parts["m"].file == Path("m.onnx")
    assert calls_of(parts["from_bytes"]) == {(1, 4): 3, (2, 4): 1, (3, 4): 1, (4, 4): 1, (5, 4): 1}
    assert [each.flat[0] for each in values_of(parts["from_bytes"])] == [1, 2, 3, -4, 5, 6, 7]
    order = np.load("rec/order.npy")
    assert order["shape"][:7].tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert len(set(order["thread"][7:])) == 4
    assert Path("rec").stat().st_mode & 0o077 == 0
    assert Path("rec/.gitignore").read_text() == "*\n"
    replayed = cli("bench rec/from_bytes -I 7 --warmup 0 --json -")
    assert replayed.json["runs"][0]["settings"].items() >= {"number-of-threads": 2, "memory-pattern": False}.items()
    assert replayed.json["runs"][0]["settings"]["session-config"] == ["session.intra_op.allow_spinning=0"]
    assert "options-not-replayed" in replayed.notices


def test_litert_is_recorded_with_its_resized_inputs_and_text_needs_no_pickle(cli, monkeypatch):
    pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
    from tflite_graphs import dense_layers

    dense_layers(Path("lite.tflite"), 1, 4)
    graph = Builder()
    graph.output("y", graph.input("words/all", ["n"], object), ["n"], object)
    graph.save(Path("text.onnx"))
    command = application("""
        from ai_edge_litert.interpreter import Interpreter
        model = Interpreter("lite.tflite")
        for count in (2, 3):
            model.resize_tensor_input(0, [count, 4])
            model.allocate_tensors()
            model.tensor(0)()[:] = 8
            model.invoke()
        ort.InferenceSession("text.onnx").run(None, {"words/all": np.array(["né", "b"], object)})
        os.remove("text.onnx")
    """)
    done = spawned("record --to rec --", *command, env=os.environ | {"TMPDIR": os.getcwd(), "TEMP": os.getcwd()})
    assert done.code == 0
    for model, expected in (("lite.tflite", [[4.0] * 4] * 3), ("rec/text/model.onnx", ["né", "b"])):
        assert json.loads(cli("run", model, "-d rec --format jsonl").out.splitlines()[-1])["outputs"] == {"y": expected}
    keep_children_in_process(monkeypatch)
    monkeypatch.setattr(compare, "MAX_ROUNDS", 1)
    assert cli("compare rec lite.tflite --json -").json["comparisons"][0]["agreement"][0]["sets"] == 2
    assert "one-shape-profiled" in cli("profile rec/lite -I 2").notices


@on_posix
def test_a_signal_reaches_the_application_once_and_its_death_is_passed_on():
    command = application(
        """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
        print(signal.getsignal(signal.SIGHUP).name, flush=True)
        while True:
            print(signal.sigwait([signal.SIGINT, signal.SIGUSR1]).name, flush=True)
        """,
        "import signal\n",
    )
    words = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *EXECNET, "record", "--to", "rec", *command]
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert process.stdout.readline() == b"SIG_IGN\n"
            os.killpg(process.pid, signal.SIGINT)
            assert process.stdout.readline() == b"SIGINT\n"
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == b"SIGUSR1\n"
        finally:
            process.terminate()
        out, err = process.communicate()
    assert (process.returncode, out) == (-signal.SIGTERM, b"")
    assert b"Nothing was recorded. Python started, but never imported" in err
    assert not Path("rec").exists()


@on_posix
def test_a_recording_is_usable_after_everything_was_killed(cli):
    command = application("""
        session = ort.InferenceSession("m.onnx")
        [session.run(None, {"x": rows(count, 77)}) for count in (2, 2, 9)]
        open("ready", "w").close()
        signal.pause()
    """)
    with psutil.Popen(
        [*EXECNET, "record", "--to", "rec", "--shapes-only", *command], start_new_session=True
    ) as process:
        try:
            wait_for(Path("ready").exists)
            cli("bench rec").refused(2, "still being recorded")
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert cli("bench rec -I 3 --warmup 0 --json -").json["application"]["models"][0]["calls"] == 3
    assert not list(Path("rec").rglob("*.npz"))
    cli("run m.onnx -d rec").refused(2, "The recording has no value for 'x'")


def test_an_input_that_a_call_leaves_out_is_left_out_of_its_replay(cli):
    tensor = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["n", 4])
    inputs = [helper.make_value_info("x", tensor), helper.make_value_info("o", helper.make_optional_type_proto(tensor))]
    output = helper.make_tensor_value_info("y", onnx.TensorProto.BOOL, [])
    graph = helper.make_graph([helper.make_node("OptionalHasElement", ["o"], ["y"])], "g", inputs, [output])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), "o.onnx")
    command = application("""
        session = ort.InferenceSession("o.onnx")
        [session.run(None, {"x": rows(1), **more}) for more in ({}, {"o": rows(1)})]
    """)
    spawned("record --to rec --", *command)
    for part in parts_of(Path("rec")):
        row = json.loads(cli("run o.onnx --format jsonl -d", part.folder).out)
        assert row["outputs"] == {"y": "o" in part.model.shapes[0].inputs}


def test_the_application_outlives_a_broken_recorder():
    command = application("""
        import shutil
        session = ort.InferenceSession("m.onnx")
        shutil.rmtree("rec")
        print(session.run(None, {"x": rows(1)})[0].sum())
    """)
    done = spawned("record --to rec --", *command)
    assert (done.code, done.out.strip()) == (0, "4.0")
    assert "The recording could not be finished" in done.err


def test_bad_command_lines_are_refused(cli):
    Path("full").mkdir()
    Path("full/mine").touch()
    cli("record python app.py").refused(2, "--to")
    cli("record --to full -- python").refused(2, "not empty")
    cli("record --to rec --max-size 3 python").refused(2, "1MiB")
    spawned("record --to rec -- missing.py").refused(2, "Cannot start missing.py", "-- python missing.py")
    assert not Path("rec").exists()


class Journals:
    """Drives the recorder in this process, with made-up times."""

    SESSION = json.dumps({"path": "m.onnx", "runtime": "onnxruntime", "outputs": {}, "options": {}, "not_replayed": []})

    def __init__(self, limit=2**20):
        self.raw = Path("rec/unfinished").absolute()
        self.raw.mkdir(parents=True)
        stored.write(self.raw / "terms.json", stored.Terms(1, limit, True, 0, os.getcwd(), (0, 0.0)))

    def process(self, seed=0):
        own = journal.Journal(str(self.raw))
        own._random.seed(seed)

        def call(size, value=0, start=0, ns=10):
            own.begin(self.SESSION, (("x", (size,)),), lambda: {"x": np.full(size, value)})(start, start + ns)

        return call

    def part(self):
        finish(Path("rec"))
        return parts_of(Path("rec"))[0]


def test_the_sample_is_fair_and_covers_rare_shapes():
    journals = Journals(2**24)
    call = journals.process()
    for number in range(3000):
        call(900 if number == 2500 else 1 + number % 2, number)
    part = journals.part()
    assert Counter(len(each) for each in values_of(part)).keys() == {1, 2, 900}
    assert len(part.calls()) == 64
    assert all(12 < count < 32 for count in np.histogram([each[0] for each in values_of(part)], 3, (0, 3000))[0])
    assert round(sum(each.calls for each in part.calls() if each.shapes.elements == 2)) == 1500


def test_a_growing_cache_is_rarely_copied_and_its_first_step_is_kept():
    own, copied = journal.Journal(str(Journals().raw)), []
    own._random.seed(0)
    for size in (10, *range(3000, 3500)):
        end = own.begin(Journals.SESSION, (("x", (size,)),), lambda n=size: copied.append(n) or {"x": np.ones(n)})
        end(0, 1)
    finish(Path("rec"))
    assert len(copied) < 50
    assert parts_of(Path("rec"))[0].model.shapes[0].values


def test_all_processes_together_keep_to_the_limit_and_count_every_call():
    def size():
        return sum(path.stat().st_size for path in Path("rec").rglob("*") if path.is_file())

    journals = Journals()
    for call in map(journals.process, range(8)):
        for number in range(400):
            call(3000 + number % 5)
    assert 2**19 < size() <= 2**20
    assert journals.part().count == 3200
    assert 0 < len(np.load("rec/order.npy")) < 3200
    assert size() <= 2**20


def test_calls_that_overlap_count_once_towards_the_time_in_models():
    journals = Journals()
    for start in (0, 50, 900):
        journals.process()(1, start=start, ns=100)
    assert journals.part().ns == 300
    assert (index_of(Path("rec")).in_models_ns, index_of(Path("rec")).wall_ns) == (250, 1000)


@on_posix
def test_a_file_that_takes_the_recorders_descriptor_is_not_written():
    journals = Journals()
    call = journals.process()
    call(1)
    (descriptor,) = [each.fd for each in psutil.Process().open_files() if each.path.startswith(str(journals.raw))]
    with open("theirs", "wb") as theirs:
        os.dup2(theirs.fileno(), descriptor)
        call(1)
    os.close(descriptor)
    assert (Path("theirs").read_bytes(), journals.part().count) == (b"", 2)
