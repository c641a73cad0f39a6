"""A plain `run` starts quickly, since it imports only what it needs."""

import gc
import subprocess
import sys

from execnet_bench.support import startup

LIBRARIES = {"rich", "tabulate", "onnx", "jinja2", "matplotlib", "PIL", "pyarrow", "scipy", "asyncio", "difflib"}
COMMANDS = ("armnn", "benchmarking", "comparing", "gating", "inspecting", "optimizing", "profiling", "sweeping")
OURS = {f"execnet_bench.{name}" for name in (*COMMANDS, "results.privacy", "results.file_format")}
AT_EXIT = """
import gc, sys
from execnet_bench.support import interrupts
interrupts.leave = lambda code: print(gc.isenabled(), *sys.modules, file=sys.stderr) or sys.exit(code)
from execnet_bench.__main__ import main
main()
"""


def test_a_plain_run_imports_nothing_heavy():
    command = [sys.executable, "-c", AT_EXIT, "run", "example:digits"]
    is_collecting, *imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "onnxruntime" in imported
    assert not (LIBRARIES | OURS).intersection(imported)
    assert is_collecting == "True"


def test_a_library_leaves_the_garbage_collector_alone():
    frozen = gc.get_freeze_count()
    with startup.importing():
        assert gc.isenabled()
    assert gc.get_freeze_count() == frozen
