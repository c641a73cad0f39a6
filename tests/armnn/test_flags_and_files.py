import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import needs
import numpy as np
import onnx
import pytest
from graphs import Builder
from support import lookup, quantized, scaling

from execnet_bench.armnn import backends, tensor_files
from execnet_bench.armnn.command_line import FLAGS, parse

VALUES = {
    "compute": "CpuRef",
    "model-path": "m.onnx",
    "model-format": "onnx-binary",
    "input-name": "x",
    "output-name": "y",
    "input-tensor-data": "x.txt",
    "input-tensor-shape": "3 -i x",
    "threshold-time": "1e9",
    "subgraph-number": "0",
    "compare-output": "y.txt",
    "compare-output-with-backend": "CpuRef",
    "dynamic-backends-path": "''",
}


@pytest.fixture
def armnn(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    scaling()
    Path("x.txt").write_text("1 2 3")
    return lambda *parts: cli("armnn -c CpuAcc -m m.onnx", *parts)


@pytest.mark.parametrize("flag", FLAGS.values(), ids=FLAGS)
def test_every_flag_does_what_the_table_says(armnn, monkeypatch, flag):
    monkeypatch.setattr("execnet_bench.profiling.profile.add_profiles", lambda *_: None)
    Path("y.txt").write_text("y: 0 0 0 ")
    value = VALUES.get(flag.long, "1") if flag.argument else ""
    treatment = flag.treatment
    if treatment == "for .tflite":  # and this is an ONNX model
        treatment = "error" if flag.long == "compare-with-tflite" else "no effect"
    for spelling in filter(None, (f"--{flag.long}", flag.short and f"-{flag.short}")):
        done = armnn(spelling, value)
        warnings = [line for line in done.out.splitlines() if f"'{flag.long}'" in line and "no effect" in line]
        assert done.code == (treatment == "error"), done
        if flag.long not in ("quantize-input", "dequantize-output", "enable-fast-math"):  # these depend on the model
            assert len(warnings) == (treatment == "no effect")


def test_the_spellings_that_people_use():
    given = parse(["--iterations=10", "-e", "1", "-c", "GpuAcc", "CpuAcc", "-c", "CpuRef,x", "-Nl", "-P2", "-q=false"])
    assert given == {
        "iterations": 10,
        "event-based-profiling": True,
        "compute": ["GpuAcc", "CpuAcc", "CpuRef", "x"],
        "do-not-print-output": True,
        "dequantize-output": True,
        "thread-pool-size": 2,
    }


def test_backends(monkeypatch):
    said = []
    reference = {"compute": ["CPUExecutionProvider"], "optimization-level": "none", "number-of-threads": 1}
    monkeypatch.setattr(backends.onnx, "available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(backends.onnx, "first_gpu_provider", lambda: None)
    assert backends.options_for(["GpuAcc", "CpuRef", "CpuAcc"], said.append, plugins=False) == reference
    assert said == ["Warning: Running on CpuRef (CPUExecutionProvider). Not available: GpuAcc."]
    monkeypatch.setattr(backends.onnx, "available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    monkeypatch.setattr(backends.onnx, "first_gpu_provider", lambda: "CUDAExecutionProvider")
    for names in (["GpuAcc", "CpuAcc"], ["CUDAExecutionProvider", "cpu"]):
        assert backends.options_for(names, print, plugins=False) == {
            "compute": ["CUDAExecutionProvider", "CPUExecutionProvider"]
        }


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        (
            "-d short.txt",
            'Error: Number of elements: 2 in file "short.txt" does not match number of elements: 3 for input "x".',
        ),
        ("-d absent.txt", "Fatal: One or more input data file paths are not valid."),
        ("-i z", "Fatal: Input with inputName: z not found."),
        ("-s 3", "Fatal: input-name and input-tensor-shape must have the same amount of elements. "),
        ("-w absent/y.txt", "Fatal: Output Tensor File: absent/y.txt could not be opened!"),
        ("-C absent.txt", "Fatal: The following file(s) to compare could not be found: absent.txt "),
        ("-C short.txt", "Fatal: short.txt has 2 values"),
        ("-r -1", "Fatal: Bad value '-1'"),
        ("-x 1", "Fatal: An ONNX model has one main graph"),
        ("-T tflite", "Fatal: TensorFlow Lite's interpreter"),
        ("--iteration 2", "Fatal: Option 'iteration' does not exist. Did you mean 'iterations'?"),
        ("-m m.tflite", "Fatal: The model m.tflite does not exist"),
        ("-m lookup.onnx -d five.txt -P 2 -I 2", "Fatal: The inference failed at the Gather node"),
    ],
)
def test_faults_exit_one(armnn, flags, line):
    Path("short.txt").write_text("1 2")
    Path("five.txt").write_text("5")
    lookup("lookup.onnx")
    done = armnn(flags)
    assert done.code == 1, done
    assert any(each.startswith(line) for each in done.out.splitlines()), done


def test_required_flags_and_backends_that_are_not_here(cli):
    assert cli("armnn -N").out.splitlines()[1:] == [
        "Error: The program option 'model-path' is mandatory but wasn't provided.",
        "Fatal: Some required arguments are missing",
    ]
    done = cli("armnn -c Ethos -m example:digits")
    assert done.code == 1
    assert "invalid backend IDs: Ethos\n" in done.out


def test_text_is_read_as_leniently_as_the_original_reads_it(armnn):
    Path("x.txt").write_bytes(b"[1 1.5abc,,\t0x10:\r\n-2e1]")
    out = armnn("-d x.txt").out
    assert out.startswith("Error: '[1' is not a valid number. It has been ignored.\n")
    assert "\ny: 3.000000 32.000000 -40.000000 \n" in out


def test_names_pair_with_shapes_and_files_and_each_input_has_its_own_output_files(armnn):
    graph = Builder()
    a, b = graph.input("a", ["n"], np.int64), graph.input("b:0", ["m", 1], np.int64)
    graph.output("z", a, ["n"], np.int64)
    graph.output("Y", b, ["m", 1], np.int64)
    graph.save(Path("m.onnx"))
    for at in range(4):
        Path(f"{at}.txt").write_text(f"{at}.9 " * (2 - at % 2))
    out = armnn("-i b:0,a -s 2,1:1 -d 0.txt,1.txt,2.txt,3.txt -I 2 -P 2 -N -w p,q,r,s").out
    assert "a, [1], Signed64\nb:0, [2,1], Signed64\nOutputs in order:\nz, [1], Signed64\n" in out
    assert [Path(name).read_text() for name in "pqrs"] == [
        "Y, Signed64 : 0 0 ",
        "z, Signed64 : 1 ",
        "Y, Signed64 : 2 2 ",
        "z, Signed64 : 3 ",
    ]


def test_the_byte_level_errors_reference_values():
    first = [55.20419, 24.58061, 67.76520, 47.31617, 55.58102, 44.64565, 105.76307, 54.65538, 80.41088, 66.05208]
    second = [13.87187, 14.16160, 49.28846, 25.89192, 97.70659, 91.30055, 15.88831, 4.79960, 102.99205, 51.28290]
    assert tensor_files.byte_level_error(np.uint8([1, 128, 255]), np.uint8([0, 127, 254])) == 1
    assert tensor_files.byte_level_error(np.float32(first), np.float32(second)) == pytest.approx(74.059098)


@pytest.mark.parametrize("name", ["y.txt", "y.npy"])
def test_our_own_file_compares_as_zero(armnn, name):
    Path("x.txt").write_text("0.123456789 1e-30 12345678.9")
    done = armnn("-d x.txt -w", name, "-C", name)
    assert (done.code, done.out.splitlines()[-1]) == (0, "Byte level root mean square error: 0")
    assert armnn("-C", name).code == 1


def test_a_2021_file_compares_and_quantized_tensors_are_shown(armnn):
    quantized(name="m.onnx")
    Path("y.txt").write_text("y: 13 15 17 ")
    out = armnn("-q -d x.txt -C y.txt").out
    assert "y, [3], QAsymmU8 Quantization Offset: 10 Quantization scale: 0.5\n" in out
    assert "\ny: 12 14 16 \n" in out
    assert out.endswith("error: 1\n")
    assert "\ny: 1.000000 2.000000 3.000000 \n" in armnn("-q -l -d x.txt").out


def test_the_other_backend_really_runs(armnn, monkeypatch):
    from execnet_bench.runtimes.onnx import sessions

    levels = []

    def create(path, options, real=sessions.create_session):
        levels.append(options.graph_optimization_level.name)
        return real(path, options)

    monkeypatch.setattr(sessions, "create_session", create)
    out = armnn("-B CpuRef").out
    assert levels == ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"]
    assert out.count("Network Info") == 2
    assert out.endswith("error: 0\n")


def test_layers_graph_and_profile(armnn):
    out = armnn("-d x.txt -p -F -v -e").out
    first = json.loads(next(line for line in out.splitlines() if line.startswith("{")))
    assert (first["layerName"], first["data"], first["max"]) == ("Mul_0", [2, 4, 6], 6)
    assert json.loads(Path("ArmNNIntermediateLayerOutputs/Mul_0.numpy").read_text()) == first
    assert '"Mul\\nMul_0"' in Path("m.dot").read_text()
    assert "Identity" not in Path("m.dot").read_text()
    assert "outside any kernel" in out
    assert out.count("Inference time") == 1


def test_text_models_float16_and_serializing(armnn):
    onnx.save(onnx.load("m.onnx"), "m.prototxt", "textproto")
    assert "\ny: 2.000000 4.000000 6.000000 \n" in armnn("-m m.prototxt -f onnx-text -d x.txt").out
    assert "Inference" not in armnn("--fp16-turbo-mode --serialize-to-armnn -c CpuRef").out
    assert '"Cast' in Path("m.dot").read_text()
    assert Path("m.optimized.onnx").exists()


@needs.linux
def test_a_scraping_script_gets_sensible_figures(minilm):
    Path("ExecuteNetwork").symlink_to(shutil.which("execnet", path=Path(sys.executable).parent))
    out = subprocess.check_output(
        ["sh", Path(__file__).with_name("evaluate.sh"), "./ExecuteNetwork", minilm], text=True
    )
    rows = [line.split() for line in out.splitlines()]
    assert [row[:3] for row in rows[-2:]] == [["v33.1.0", "CpuAcc", "OK"], ["v33.1.0", "CpuRef", "OK"]]
    assert all(float(figure) > 0 for row in rows for figure in row[3:7])
