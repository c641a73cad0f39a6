"""Downloads and system programs. Without one a test skips, except in CI, where it fails."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from execnet_bench import UsageError
from execnet_bench.sources.locate import locate

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache"
linux = pytest.mark.skipif(sys.platform != "linux", reason="it observes or steers processes as only Linux can")
two_cpus = pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This needs {what}.")


def program(name):
    return shutil.which(name) or shutil.which(CACHE / "conda/bin" / name) or lacking(f"the program {name}")


def prepared(relative):
    path = CACHE / relative
    return path if path.exists() else lacking(f".cache/{relative}, which .ci/run installs")


@cache
def _fetched(name):
    try:
        return locate(f"hf:{name}")
    except UsageError:
        return None


def hub_file(name):
    return _fetched(name) or lacking(f"{name} from the Hugging Face hub")


@cache
def _has_silero(folder):
    # Only its model file is wanted, and its dependencies are gigabytes.
    partial = folder.with_name(f"silero-{os.getpid()}")  # another test process may be fetching it too
    command = [sys.executable, "-m", "pip", "install", "-q", "--retries=1", "--no-deps", "-t", partial, "silero-vad"]
    if not folder.exists() and not subprocess.run(command, capture_output=True).returncode:
        with suppress(OSError):
            partial.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)
    return folder.exists()


def silero():
    folder = CACHE / "silero"
    return folder / "silero_vad/data/silero_vad.onnx" if _has_silero(folder) else lacking("silero-vad from PyPI")


def native_engine():
    from execnet_bench.runtimes.onnx.native_engine import library_path

    return library_path() or lacking("a C compiler at install")


def mimalloc():
    from ctypes.util import find_library

    return find_library("mimalloc") or lacking("libmimalloc")


def native_scheduler():
    from execnet_bench.schedule.native_scheduler import library_path

    return library_path() or lacking("a C compiler at install")
