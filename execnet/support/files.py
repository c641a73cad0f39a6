"""Reading text as people save it, and writing files so that a failure loses nothing."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from .errors import UsageError, WriteError, reason

MAX_TEXT_BYTES = 256 * 2**20
SCRATCH_VARIABLE = "EXECNET_SCRATCH"
_PROBE_BYTES = 16384
_SCRATCH_PREFIX = "execnet-"
_scratch: tuple[int, Path, ExitStack] | None = None
announced_outputs: ContextVar[Sequence[tuple[str, Path]]] = ContextVar("announced", default=())


def read_bytes(path: Path, limit: int, advice: str = "") -> bytes:
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            # A pipe or a device has no size, so the limit is held while reading too.
            data = bytearray()
            while not too_large and (chunk := file.read(1 << 24)):
                data += chunk
                too_large = len(data) > limit
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {reason(error)}.") from None
    if too_large:
        raise UsageError(f"{path} is over the limit of {limit // 2**20} MiB. {advice}".strip())
    return bytes(data)


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, advice: str = "") -> str:
    """A file's text, whatever its byte-order mark and line endings."""
    text, _ = decoded(read_bytes(path, limit, advice), path, advice)
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def decoded(data: bytes, path: Path, advice: str = "") -> tuple[str, str]:
    """The text, and which of Unicode's encodings it has. Old code pages cannot be told apart, so none is tried."""
    from json import detect_encoding

    encoding = detect_encoding(data)
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cure = f"Save the file as UTF-8, which Excel calls 'CSV UTF-8'. {advice}".strip()
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. {cure}") from None


def _temporary_folder(parent: str | Path | None) -> Path:
    import tempfile

    try:
        return Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=parent))
    except OSError as error:
        raise WriteError(f"Cannot make a temporary folder: {reason(error)}. Set TMPDIR.") from None


def scratch_root() -> Path:
    """This process's temporary folder, which lasts until it ends. A child's lies inside its parent's."""
    import atexit

    from . import leftovers

    global _scratch
    if _scratch is None or _scratch[0] != os.getpid() or not _scratch[1].is_dir():
        parent = os.environ.get(SCRATCH_VARIABLE, "")
        is_nested = os.path.isdir(parent)
        folder = _temporary_folder(parent if is_nested else None)
        _scratch = os.getpid(), folder, ExitStack() if is_nested else leftovers.claim(folder)
        atexit.register(remove_scratch_folders)
        if not is_nested:
            leftovers.remove_abandoned(f"{_SCRATCH_PREFIX}*", folder.parent)
    return _scratch[1]


def shared_scratch_root() -> Path:
    """A temporary folder that the children of one process all see."""
    parent = os.environ.get(SCRATCH_VARIABLE, "")
    return Path(parent) if os.path.isdir(parent) else scratch_root()


def scratch_folder() -> Path:
    """A new, empty folder that lasts until the process ends."""
    return _temporary_folder(scratch_root())


def remove_scratch_folders() -> None:
    if _scratch is not None and _scratch[0] == os.getpid():
        import shutil

        _scratch[2].close()
        shutil.rmtree(_scratch[1], ignore_errors=True)


@contextmanager
def announcing(outputs: Sequence[tuple[str, Path]]) -> Iterator[None]:
    """Inside, `announced_outputs` holds these flags and paths for the code that finds the command's inputs."""
    token = announced_outputs.set(outputs)
    try:
        yield
    finally:
        announced_outputs.reset(token)


def _identity(path: Path) -> object:
    """Equal for every spelling of one file: through links, in another letter case, or under another name."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def refuse_overwriting(outputs: Iterable[tuple[str, Path]], inputs: Iterable[Path]) -> None:
    """`outputs` are flags, each with a path that it would write."""
    read, written = set(map(_identity, inputs)), dict[object, str]()
    for flag, path in outputs:
        if _is_stream(path):
            continue
        identity = _identity(path)
        if identity in read:
            raise UsageError(f"{flag} would overwrite {path}, which this command also uses. Choose another path.")
        if written.setdefault(identity, flag) != flag:
            raise UsageError(
                f"{flag} would overwrite {path}, which {written[identity]} also writes. Choose another path."
            )


def require_whole(path: Path, what: str) -> None:
    """For a file that a library wrote without looking at its errors. If it cannot grow, it has been cut off."""
    try:
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                for _ in range(2):  # the first write may succeed in part
                    file.write(bytes(_PROBE_BYTES))
            finally:
                os.truncate(path, size)
    except OSError as error:
        raise WriteError(
            f"Cannot write {what}: {reason(error)}. Free some space on the disk of {path.parent}."
        ) from None


def natural_order(path: Path) -> list[tuple[int, str]]:
    """A sort key that puts input_2 before input_10."""
    return [(int(part), "") if part.isdecimal() else (-1, part.lower()) for part in re.split(r"(\d+)", path.name)]


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Refuse, before any work is done, a path that could not be written afterwards. It creates nothing."""
    import tempfile

    try:
        if folder:
            nearest = next(each for each in (path, *path.parents) if each.exists() or each.is_symlink())
        elif path.is_dir():
            raise WriteError(f"Cannot write {path}: it is a folder. Give a file name.")
        elif _is_stream(path):
            return
        elif not path.parent.is_dir():
            raise WriteError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
        elif path.exists() and not os.access(path, os.W_OK):
            raise WriteError(f"Cannot write {path}: it is read-only. Choose another path.")
        tempfile.TemporaryFile(dir=nearest if folder else path.resolve().parent).close()
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {reason(error)}. Choose another path.") from None


def has_content(path: Path) -> bool:
    """Whether writing there would replace something."""
    return not _is_stream(path) and path.is_file() and path.stat().st_size > 0


def _is_stream(path: Path) -> bool:
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place once it is whole. After a failure, what was there is untouched."""
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        target = path.resolve()
        partial = target.with_name(f".execnet-{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            with suppress(FileNotFoundError):
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {reason(error)}.") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode("utf-8", errors="replace"))
