"""Other releases of a runtime, for --onnxruntime and --litert.

uv installs each into a folder of its own in the user's cache, which a side's process puts first on its search path. All
else comes from the Python that runs it, so the two sides of a comparison differ in nothing but the runtime.
"""

import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..support import leftovers, progress, system
from ..support.errors import UsageError, WriteError, reason

PACKAGES = {"onnxruntime": "onnxruntime", "litert": "ai-edge-litert"}
"""By the name of the runtime, which is also that of its option."""
_OLDEST = {"onnxruntime": (1, 17), "litert": (1, 2)}
_FIRST_FOR_NUMPY_2 = (1, 19)
NUMPY_1 = ["numpy>=1.26.1,<2", "ml_dtypes>=0.5.4,<0.6"]
"""Later ml_dtypes are built for NumPy 2 alone."""
_BUILDS = ("gpu", "openvino", "directml", "rocm", "migraphx")
# Only the runtimes' own tools import the last two, and another protobuf would hide the one that onnx was made for.
_LEFT_OUT = ("numpy", "sympy", "protobuf")
_UNFINISHED = ".installing-"
_PRINT_TAG = "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX').split('.')[1], s.get_platform(), sep='-')"


class Release(NamedTuple):
    runtime: str
    package: str
    version: str
    """With two numbers, the newest release that starts with them."""

    @classmethod
    def named(cls, runtime: str, text: str) -> "Release":
        """From an option's value, such as 1.20.1 or gpu-1.20.1. The build is otherwise the one installed here."""
        build, _, version = text.rpartition("-")
        if not build:
            return cls(runtime, installed(runtime)[0], version)
        if runtime != "onnxruntime" or build not in ("cpu", *_BUILDS):
            raise UsageError(f"There is no build '{build}'. Those of onnxruntime are: cpu, {', '.join(_BUILDS)}.")
        return cls(runtime, "onnxruntime" if build == "cpu" else f"onnxruntime-{build}", version)

    @property
    def text(self) -> str:
        """The inverse of `named`."""
        if self.package == installed(self.runtime)[0]:
            return self.version
        return f"{self.package.partition('-')[2] or 'cpu'}-{self.version}"

    @property
    def needs_numpy_1(self) -> bool:
        """Such wheels crash on NumPy 2, and most of them do not declare it."""
        return self.runtime == "onnxruntime" and _numbers(self.version) < _FIRST_FOR_NUMPY_2

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


@cache
def installed(runtime: str) -> tuple[str, str | None]:
    """The package and its version. There is none if it is missing, or if two builds lie over each other."""
    from importlib import metadata

    plain = PACKAGES[runtime]
    names = [*(f"{plain}-{build}" for build in _BUILDS if runtime == "onnxruntime"), plain]
    found = [(name, each.version) for name in names if (each := next(iter(metadata.distributions(name=name)), None))]
    return found[0] if len(found) == 1 else (found[0][0] if found else plain, None)


def folder_of(release: Release, python: str) -> Path | None:
    """Installs it if need be. None if it is what this Python has anyway."""
    if _numbers(release.version) < (oldest := _OLDEST[release.runtime]):
        raise UsageError(f"{release} is too old. Give {oldest[0]}.{oldest[1]} or later.")
    if python == sys.executable and (release.package, release.version) == installed(release.runtime):
        return None
    folder = _cache() / "execnet" / "runtimes" / _tag(python) / f"{release.package}-{release.version}"
    try:
        if not _holds(folder, release):
            _install(release, python, folder)
    except OSError as error:
        cure = "Set XDG_CACHE_HOME to a folder that can be written."
        raise WriteError(f"Cannot install {release} in {folder.parent}: {reason(error)}. {cure}") from None
    return folder


def _cache() -> Path:
    given = os.environ.get("XDG_CACHE_HOME") or (system.WINDOWS and os.environ.get("LOCALAPPDATA"))
    return Path(given or os.path.expanduser("~/.cache")).absolute()


def _holds(folder: Path, release: Release) -> bool:
    """If someone has removed the module, Python would quietly import the installed one."""
    return (folder / PACKAGES[release.runtime].replace("-", "_") / "__init__.py").is_file()


@cache
def _tag(python: str) -> str:
    """What decides the wheels that a Python can use."""
    import subprocess

    try:
        return subprocess.run([python, "-ISc", _PRINT_TAG], capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise UsageError(f"{python} does not run as a Python. Give another --python.") from None


def _install(release: Release, python: str, folder: Path) -> None:
    """The folder appears in one step once it is whole, so commands may run at the same time or be killed."""
    import shutil
    import tempfile

    folder.parent.mkdir(parents=True, exist_ok=True)
    leftovers.remove_abandoned(f"{_UNFINISHED}*", folder.parent)
    work = Path(tempfile.mkdtemp(prefix=_UNFINISHED, dir=folder.parent))
    wanted = [f"{release.package}=={release.version}{'.*' if release.version.count('.') == 1 else ''}"]
    wanted += NUMPY_1 * release.needs_numpy_1
    try:
        with leftovers.claim(work):
            if folder.exists() and not _holds(folder, release):
                folder.rename(work / "damaged")
            (work / "left-out").write_text("\n".join(_LEFT_OUT[release.needs_numpy_1 :]))
            # Without bytecode, this side's cold starts would seem slower.
            options = ["--target", str(work / "new"), "--excludes", str(work / "left-out"), "--compile-bytecode"]
            try:
                _uv(f"installing {release}", python, "install", *options, *wanted)
            except _Failed as failure:
                raise UsageError(f"Cannot install {release}: {failure}") from None
            try:
                (work / "new").rename(folder)
            except OSError:
                if not folder.is_dir():  # otherwise another command was quicker
                    raise
    finally:
        shutil.rmtree(work, ignore_errors=True)


def newest(package: str, versions: str, python: str = sys.executable) -> str | None:
    """The newest release with a wheel for this Python, among `versions` as pip takes them."""
    options = ("--no-deps", "--no-header", "--no-annotate", "--prerelease=disallow", "-")
    try:
        lines = _uv(f"looking for {package}{versions}", python, "compile", *options, given=package + versions)
    except _Failed as failure:
        if failure.has_no_such_release:
            return None
        raise UsageError(f"Cannot list the releases of {package}: {failure}") from None
    return next(line.partition("==")[2] for line in lines if line.startswith(f"{package}=="))


def released(runtime: str, span: str, python: str = sys.executable) -> list[str]:
    """The values of the runtime's option that can be installed in a range such as 1.17..1.24, oldest first.

    Both ends count, and an end of 1.24 takes in 1.24.4.
    """
    if not (ends := re.fullmatch(r"([a-z]+-)?(\d+\.\d+(?:\.\d+)?)\.\.(\d+\.\d+(?:\.\d+)?)", span)):
        raise UsageError(f"'{span[:80]}' is no range of versions. Write it as in {runtime}=1.17..1.24.")
    build, first, last = ends.groups("")
    package, (major, minor, *patch) = Release.named(runtime, build + first).package, _numbers(last)
    if _numbers(first)[: len(_numbers(last))] > _numbers(last):
        raise UsageError(f"The range {span} runs backwards. Put the older version first.")
    first = ".".join(map(str, max(_numbers(first), _OLDEST[runtime])))
    below, found = f"<={last}" if patch else f"<{major}.{minor + 1}", list[str]()
    while version := newest(package, f">={first},{below}", python):  # uv has no command that lists them
        found.insert(0, build + version)
        below = f"<{version}"
    if not found:
        raise UsageError(f"No release of {package} in {span} can be installed for this Python. Give another range.")
    return found


class _Failed(Exception):
    def __init__(self, lines: list[str]) -> None:
        text = " ".join(" ".join(lines).split())
        text = text[max(0, text.find("error: ")) :].removeprefix("error: ")
        is_cut_off = re.search("network was disabled|could not be queried|not found in the package registry", text)
        self.has_no_such_release = "No solution found" in text and not is_cut_off
        if not self.has_no_such_release:
            cause = text.partition(" hint: ")[0][:400].rstrip(".")
            super().__init__(f"{cause}. Check the network. For a mirror of PyPI, set UV_DEFAULT_INDEX.")
        elif "wheels" in text:
            super().__init__("it has no wheel for this Python on this system. Give another version, or add --python.")
        else:
            super().__init__("there is no such release. Check the version.")


def _uv(doing: str, python: str, *arguments: str, given: str = "") -> list[str]:
    """Runs `uv pip`, and returns the lines that it prints. It takes only wheels, so no package's code runs."""
    import subprocess

    try:
        from uv import find_uv_bin

        program = find_uv_bin()
    except (ImportError, FileNotFoundError):
        raise UsageError("Another version of a runtime needs uv. Install it with: pip install uv") from None
    progress.report(doing)
    lines = []
    with subprocess.Popen(
        [program, "pip", *arguments, "--python", python, "--only-binary=:all:", "--color=never"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        # In a project's folder uv would obey its uv.toml, in which a pull request could name any index.
        cwd=os.path.abspath(os.sep),
        preexec_fn=system.die_with_parent if system.LINUX else None,
    ) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                process.stdin.write(given)
            for line in process.stdout:
                lines.append(line.strip())
                progress.report(f"{doing}: {lines[-1]}")
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise _Failed(lines)
    return lines
