"""The user's file: what it imports, found without running it, and the function in it."""

import ast
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...graph.model_file import ModelFile
from ...results.records import Model
from ...support import user_files
from ...support.errors import ExecnetError, ModelError, OutOfMemory, UsageError

# By the name that the user imports. Importing these starts no pool of threads, so the process can still fork.
_SLOW_IMPORTS = {
    "torch": (),
    "torchvision": ("torchvision",),
    "timm": ("timm",),
    "transformers": ("transformers.modeling_utils", "transformers.models.auto.modeling_auto"),
    "sentence_transformers": ("sentence_transformers",),
}
_SETTING_UP_IMPORTS = {"environ", "putenv", "load_dotenv", "sys.path"}


@dataclass
class _Scan:
    files: list[Path] = field(default_factory=list)
    """The file, and then the neighbours that it imports."""
    packages: set[str] = field(default_factory=set)
    sets_imports_up: bool = False
    """It may set a variable or a search path that a library must see when it is imported."""

    def add(self, file: Path) -> None:
        if file in self.files or not file.is_file():
            return
        self.files.append(file)
        with suppress(SyntaxError, ValueError, OSError, RecursionError):  # running it says what is wrong
            code = file.read_bytes()
            self.sets_imports_up |= any(word.encode() in code for word in _SETTING_UP_IMPORTS)
            for node in ast.walk(ast.parse(code)):
                if isinstance(node, ast.Import):
                    for each in node.names:
                        self._add_module(self.files[0].parent, each.name)
                elif isinstance(node, ast.ImportFrom):
                    folder = file.parent.joinpath(*[".."] * (node.level - 1)) if node.level else self.files[0].parent
                    for each in node.names:
                        self._add_module(Path(os.path.normpath(folder)), f"{node.module or ''}.{each.name}".strip("."))

    def _add_module(self, folder: Path, name: str) -> None:
        parts = name.split(".")
        if not any(path.is_file() for path in (folder / f"{parts[0]}.py", folder / parts[0] / "__init__.py")):
            self.packages.add(parts[0])
        for part in parts:
            self.add(folder / f"{part}.py")
            folder /= part
            self.add(folder / "__init__.py")


class Source:
    def __init__(self, path: Path) -> None:
        file, _, self.name = path.name.rpartition(":")
        self.file = path.with_name(file)
        if not self.file.is_file():
            raise UsageError(f"{self.file} does not exist, so {self} cannot be called. Check the path.")

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"

    @cached_property
    def _scan(self) -> _Scan:
        scan = _Scan()
        scan.add(self.file)
        return scan

    @property
    def files(self) -> list[Path]:
        return self._scan.files

    def opened(self, source: str) -> ModelFile:
        return _FunctionFile(source, self.file.with_name(str(self)), None)

    def imports(self, package: str) -> bool:
        return package in self._scan.packages

    def import_libraries(self) -> None:
        """Never the file itself, which might run a model, whose threads a fork would lose."""
        wanted = [names for package, names in _SLOW_IMPORTS.items() if self.imports(package)]
        if wanted and not self._scan.sets_imports_up:
            with suppress(Exception):  # the file's own import says what is wrong, in the environment that runs it
                # The others ask whether there is a GPU, in a way that makes it unusable after a fork.
                if not importlib.import_module("torch").cuda.device_count():
                    for name in (name for names in wanted for name in names):
                        importlib.import_module(name)

    def function(self, threads: int) -> Any:
        if self.imports("tensorflow") or self.imports("keras"):  # it sizes its pool once, when it is first used
            os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)
            os.environ["TF_NUM_INTEROP_THREADS"] = "1"
        with self.blamed():
            return user_files.function_among(user_files.names_in(self.file), self.file, self.name)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except ExecnetError:
            raise
        except (Exception, SystemExit) as error:
            raise self.explained(error) from None

    def explained(self, error: BaseException) -> ModelError:
        places = [*self.files, *(file.resolve() for file in self.files)]
        text = " ".join(user_files.described(error, *places).split()).rstrip(".") + "."
        if isinstance(error, ModuleNotFoundError):
            text += " Install it, or name the environment that has it with --python."
        return OutOfMemory(text) if isinstance(error, MemoryError) else ModelError(text)


class _FunctionFile(ModelFile):
    """Its files are its code. Which weights that reads is unknown."""

    @property
    def files(self) -> list[Path]:
        return Source(self.path).files

    def record(self) -> Model:
        import hashlib

        found = super().record()
        return Model(found.source, hashlib.sha256(f"{found.sha256}{Source(self.path)}".encode()).hexdigest(), self.size)
