"""A folder of empty wheels that stands in for PyPI, and a cache of the test's own."""

from pathlib import Path
from zipfile import ZipFile

RELEASES = {
    "onnxruntime": "1.16.3 1.17.0 1.17.3 1.19.2 1.20.0 1.20.1 1.21.0rc1 1.24.1 1.24.4 1.25.0",
    "onnxruntime-gpu": "1.20.1",
    "ai-edge-litert": "2.0.3 2.1.0",
    "numpy": "1.26.4 2.0.0",
    "ml-dtypes": "0.5.4",
    "other": "1.0",
}


def serve(monkeypatch, folder: Path) -> None:
    for package, versions in RELEASES.items():
        (place := folder / "index" / package).mkdir(parents=True)
        for version in versions.split():
            _wheel(place, package, version)
        if package == "onnxruntime":
            _wheel(place, package, "1.18.0", "cp37-cp37m-win_amd64")
        (place / "index.html").write_text("".join(f'<a href="{each.name}">.</a>' for each in place.iterdir()))
    monkeypatch.setenv("UV_DEFAULT_INDEX", (folder / "index").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))


def _wheel(place: Path, package: str, version: str, tag: str = "py3-none-any") -> None:
    name, needs = package.replace("-", "_"), "" if package == "numpy" else "Requires-Dist: numpy\n"
    with ZipFile(place / f"{name}-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name.removesuffix('_gpu')}/__init__.py", f"__version__ = '{version}'")
        about = f"{name}-{version}.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n{needs}")
        wheel.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{about}/RECORD", "")


def installed(folder: Path) -> list[str]:
    return sorted(each.stem for each in folder.glob("cache/execnet/runtimes/*/*/*.dist-info"))
