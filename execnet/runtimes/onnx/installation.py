"""Two builds of onnxruntime that were installed over each other. They share one folder, so neither is whole."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from . import environment


class Build(NamedTuple):
    name: str
    version: str
    metadata: Path


def builds() -> list[Build]:
    """Read from the folder's listing, since importlib.metadata would slow every start."""
    site = Path(environment.runtime().__file__).parents[1]
    found = []
    for metadata in sorted(site.glob("onnxruntime*.dist-info")):
        name, _, version = metadata.name.removesuffix(".dist-info").partition("-")
        # Packages such as onnxruntime-extensions have a module of their own.
        if "onnxruntime/__init__.py," in _text(metadata / "RECORD"):
            found.append(Build(name.replace("_", "-"), version, metadata))
    return found


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def clash() -> str | None:
    """A warning with the command that repairs it, if there is more than one build."""
    found = builds()
    if len(found) < 2:
        return None
    # The plain build comes with execnet, so the other is the one that the user chose.
    wanted = next((build for build in found if build.name != "onnxruntime"), found[0])
    names, python = " ".join(build.name for build in found), shlex.quote(sys.executable)
    if _text(wanted.metadata / "INSTALLER").strip() == "uv":
        remove, install = f"uv pip uninstall --python {python}", f"uv pip install --python {python}"
    else:
        remove, install = f"{python} -m pip uninstall -y", f"{python} -m pip install"
    return (
        f"{' and '.join(build.name for build in found)} are installed over each other, so the runtime is a mixture "
        f"of their files. Repair it with: {remove} {names} && {install} {wanted.name}=={wanted.version}"
    )
