import os
import re
import subprocess
import sys
from pathlib import Path

import needs
import pytest
from support import decoder, identity, lookup

from execnet_bench.runtimes.onnx import native_engine

SOURCE = needs.ROOT / "execnet/runtimes/onnx/native.c"


@pytest.fixture(autouse=True)
def built():
    needs.native_engine()


@pytest.mark.parametrize(
    "flags", ["example:encoder --input-sets 3 -P 2", "decoder.onnx --feed 'present.*=past_key_values.*' --steps 3"]
)
def test_both_engines_give_equal_outputs(cli, flags):
    decoder()
    assert cli("run", flags, "--threads 1 --engine python --output-dir out").code == 0
    result = cli("run", flags, "--threads 1 --engine native --expect out --rtol 0 --atol 0 --json -").json
    assert (result["runs"][0]["engine"], {check["held"] for check in result["checks"]}) == ("native", {True})


def test_auto_is_native_where_it_can_serve(cli, brief, monkeypatch):
    def engine(model):
        return cli("bench", model, "--json -").json["runs"][0]["engine"]

    monkeypatch.setattr("execnet_bench.measuring.loaded_model.NATIVE_BELOW_NS", 10**12)
    assert [engine(identity()), engine(identity([1], object))] == ["native", "python"]
    assert [cli("run example:digits --json -", mode).json["runs"][0]["engine"] for mode in ("", "-P 2")] == [
        "python",
        "native",
    ]
    cli("bench m.onnx --engine native").refused(3, "only numeric tensors")
    monkeypatch.setattr(native_engine, "library_path", lambda: None)
    assert engine(identity()) == "python"
    cli("bench m.onnx --engine native").refused(3, "compiler")


def test_the_function_places_are_the_headers():
    places = re.findall(r"API_(\w+) = (\d+),\n", SOURCE.read_text())
    checks = [f'_Static_assert(offsetof(OrtApi, {name}) == {at} * sizeof(void *), "{name}");' for name, at in places]
    Path("check.c").write_text("\n".join(["#include <stddef.h>", "#include <onnxruntime_c_api.h>", *checks]))
    header = needs.prepared("conda/include/onnxruntime/core/session")
    assert len(places) > 20
    subprocess.run([needs.program("gcc"), "-fsyntax-only", "-I", header, "check.c"], check=True)


@needs.linux
def test_it_is_clean_under_the_sanitizers():
    gcc = needs.program("gcc")
    subprocess.run(
        [gcc, "-shared", "-fPIC", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover", SOURCE, "-o", "n.so"],
        check=True,
    )
    found = [
        subprocess.check_output([gcc, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    script = """
import pathlib, execnet_bench as execnet
from execnet_bench.runtimes.onnx import native_engine
native_engine.library_path = lambda: pathlib.Path("n.so").absolute()
codes = [
    execnet.measure("example:digits", engine="native", workers=2, input_sets=3, iterations=20000, warmup=1).exit_code,
    execnet.run("decoder.onnx", engine="native", feed="present.*=past_key_values.*", steps=3).exit_code,
    execnet.run("example:encoder", engine="native", workers=2, iterations=9, check_consistency=True).exit_code,
    execnet.run("m.onnx", engine="native", fill="9", workers=2).exit_code,
]
print(codes, "n.so" in open("/proc/self/maps").read())
"""
    lookup()
    decoder()
    variables = os.environ | {"LD_PRELOAD": " ".join(found), "ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[0, 0, 0, 3] True\n"), done.stderr
