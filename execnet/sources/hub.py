"""Models and data from the Hugging Face hub."""

import glob
import hashlib
import os
import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

from .. import runtimes
from ..graph import config, parts
from ..support.errors import UsageError, missing_extra, reason, suggestion

_SOURCE = re.compile(
    r"hf:(?://(?:(?P<kind>dataset|space|model)s/)?)?(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(?P<name>.*))?"
)
_LISTED = 30


def download(source: str) -> Path:
    """A file, or the one model in a repository, in a folder or among a pattern's matches."""
    hub = _Repository(source)
    if path := hub.named_file():
        return _with_its_files(hub, hub.name) if hub.name.endswith(runtimes.model_suffixes()) else path
    matches = hub.matches()
    models = [name for name in matches if name.endswith(runtimes.model_suffixes())]
    # A language model's folder is one model, however many files it has.
    folders = parts.folders_among(map(PurePosixPath, matches))
    models = [*map(str, folders), *(name for name in models if not set(_folders_of(name)) & set(folders))]
    if not models:
        kinds = ", ".join(runtimes.model_suffixes())
        raise UsageError(f"{source} holds no model ({kinds}). Name a repository with an exported model.")
    if len(models) > 1:
        listed = ", ".join(models[:_LISTED]) + ", ..." * (len(models) > _LISTED)
        raise UsageError(f"{source} holds {len(models)} models: {listed}. Name one, as in {hub.prefix}/{models[0]}")
    if not folders:
        return _with_its_files(hub, models[0])
    inside = [path.relative_to(folders[0]) for path in map(PurePosixPath, matches) if folders[0] in path.parents]
    if PurePosixPath(config.GENAI) in inside:
        local = hub.fetch(str(folders[0] / config.GENAI)).parent
        decoder = PurePosixPath(Path(os.path.relpath(parts.decoder_in(local), local)).as_posix())
    else:
        decoder = PurePosixPath(parts.decoder_among(map(str, inside), source) or "")
    # A pattern may have chosen one precision, while the cache holds others too.
    return _with_its_files(hub, str(folders[0] / decoder), apart=glob.has_magic(hub.name)).parents[
        len(decoder.parts) - 1
    ]


def _folders_of(name: str) -> list[PurePosixPath]:
    folder = PurePosixPath(name).parent
    return [folder, folder.parent] if folder.name == "onnx" else [folder]


def download_data(source: str) -> Path:
    """A file, or a folder that holds only the files that were named."""
    hub = _Repository(source)
    if path := hub.named_file():
        return path
    first, *others = hub.matches()
    hub.fetch(first)  # which settles the commit
    folder = hub.own_folder(f"{hub.revision}-{hashlib.sha256(hub.name.encode()).hexdigest()[:12]}")
    return Path(os.path.commonpath([hub.fetch_into(folder, name).parent for name in (first, *others)]))


def _with_its_files(hub: "_Repository", name: str, *, apart: bool = False) -> Path:
    path = hub.fetch(name)
    beside = [each.as_posix() for each in config.files_beside(Path(name))]
    present = [each for each in beside if hub.fetch_if_present(each)]
    others = (Path(name).parent / part.relative_to(path.parent) for part in parts.parts_beside(path).values())
    models = {Path(name): path} | {each: local for each in others if (local := hub.fetch_if_present(each.as_posix()))}
    weights = [
        each.parent / companion
        for each, local in models.items()
        for companion in (runtimes.for_file(local).companion_files(local) if local.suffix == ".onnx" else [])
    ]
    if not (weights or apart):
        return path
    # The hub's cache holds links, which onnxruntime before 1.32 refuses to follow to a model's weights.
    folder = hub.own_folder(f"{hub.revision}-{Path(name).stem}" if apart else hub.revision)
    for each in (*present, *(each.as_posix() for each in (*weights, *models))):
        hub.fetch_into(folder, each)
    return folder / name


class _Repository:
    """Its first file settles the commit, from which all the others come."""

    def __init__(self, source: str) -> None:
        if not (parts := _SOURCE.fullmatch(source)):
            raise UsageError(f"'{source}' names no repository. Write hf:OWNER/REPO, or hf:OWNER/REPO/FILE.")
        self.name, self.revision = (parts["name"] or "").strip("/"), unquote(parts["revision"] or "main")
        self.prefix = source.removesuffix(parts["name"] or "").rstrip("/")
        self._source, self._id, self._kind, self._is_settled = source, parts["repository"], parts["kind"], False
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import huggingface_hub.constants
            import huggingface_hub.errors
        except ImportError:
            raise missing_extra("Fetching a model", "hub", "huggingface_hub") from None
        self._client: Any = huggingface_hub
        self._is_offline = huggingface_hub.constants.HF_HUB_OFFLINE

    def named_file(self) -> Path | None:
        return self.fetch_if_present(self.name) if self.name and not glob.has_magic(self.name) else None

    def matches(self) -> list[str]:
        """The files in the folder that was named, or those that the pattern matches."""
        names = self._listing()
        patterns = (self.name, f"{self.name}/*".lstrip("/"), self.name.replace("**/", ""))
        if found := [name for name in names if name == self.name or any(fnmatchcase(name, each) for each in patterns)]:
            return sorted(found)
        raise UsageError(f"{self.prefix} has nothing that matches '{self.name}'. {suggestion(self.name, names)}")

    def _listing(self) -> list[str]:
        saved = self.own_folder("listings") / quote(self.revision, safe="")
        if self._is_offline:  # the cache may hold only one of several models, so it cannot stand for the listing
            if not saved.is_file():
                raise self._absent(self.name or "the list of its files")
            return saved.read_text("utf-8").splitlines()
        try:
            names: list[str] = self._client.HfApi().list_repo_files(
                self._id, revision=self.revision, repo_type=self._kind
            )
            saved.write_text("\n".join(names), "utf-8")
        except Exception as error:
            raise self._explained(error, "the list of its files") from None
        return names

    def own_folder(self, name: str) -> Path:
        try:
            return Path(self._client.cached_assets_path("execnet", self._id, name))
        except OSError as error:
            raise self._explained(error, "its files") from None

    def fetch(self, name: str, folder: Path | None = None) -> Path:
        if path := self.fetch_if_present(name, folder):
            return path
        raise self._absent(name)

    def fetch_if_present(self, name: str, folder: Path | None = None) -> Path | None:
        """None only if the hub says that there is no such file, or if the user has chosen to work offline."""
        try:
            if self._is_settled and not isinstance(self._cached(name), str | None):  # the hub has said so before
                return None
            where = {"revision": self.revision, "repo_type": self._kind, "local_dir": folder}
            path = Path(self._client.hf_hub_download(self._id, name, **where))
        except Exception as error:  # the client's errors share no base class
            errors = self._client.errors
            if self._is_offline and isinstance(error, errors.LocalEntryNotFoundError):
                return None
            if _status(error) == 404 and not isinstance(
                error, errors.RevisionNotFoundError | errors.RepositoryNotFoundError
            ):
                return None
            raise self._explained(error, name) from None
        if not self._is_settled:
            self.revision, self._is_settled = path.parents[len(Path(name).parts) - 1].name, True
        return path

    def fetch_into(self, folder: Path, name: str) -> Path:
        """As a real file. Offline, the client would not look in its own cache for one."""
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UsageError(f"{self._source} looks for a file outside its folder ({name}).")
        if (target := folder / name).is_file():
            return target
        if not isinstance(cached := self._cached(name), str):
            return self.fetch(name, folder)
        partial = target.with_name(f".execnet-{os.urandom(6).hex()}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            return Path(shutil.copyfile(cached, partial)).replace(target)
        except OSError as error:
            raise UsageError(f"Cannot write {target}: {reason(error)}.") from None
        finally:
            partial.unlink(missing_ok=True)

    def _cached(self, name: str) -> object:
        """Its path, a mark that it does not exist, or None."""
        return self._client.try_to_load_from_cache(self._id, name, revision=self.revision, repo_type=self._kind)

    def _absent(self, name: str) -> UsageError:
        if self._is_offline:
            return UsageError(
                f"Cannot fetch {self._source}: the cache lacks {name}, and HF_HUB_OFFLINE is set. Run once without it."
            )
        return UsageError(f"Cannot fetch {self._source}: {self.prefix} has no file {name}. Check the name.")

    def _explained(self, error: Exception, what: str) -> UsageError:
        status, errors = _status(error), self._client.errors
        retry = "To use only what is in the cache, set HF_HUB_OFFLINE=1."
        is_missing = status == 404 and not isinstance(error, errors.RepositoryNotFoundError)
        if isinstance(error, errors.RevisionNotFoundError) or (is_missing and self.revision != "main"):
            cause = f"{self._id} has no revision '{self.revision}'. Give a branch, a tag or a commit, with %2F for a /."
        elif status in (401, 403, 404):
            cause = (
                "the repository is gated or private, or it does not exist. Log in with 'hf auth login' or set "
                f"HF_TOKEN, and accept any terms at https://huggingface.co/{self._id}."
            )
        elif status:
            cause = f"the hub answered {status} for {what}. Try again later. {retry}"
        else:
            first_line = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            is_local = isinstance(error, ValueError) or getattr(error, "filename", None)
            cause = (
                f"{first_line}." if is_local else f"no answer for {what} ({first_line}). Check the connection. {retry}"
            )
        return UsageError(f"Cannot fetch {self._source}: {cause}")


def _status(error: BaseException) -> int | None:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((int(each.status_code) for each in responses if each is not None), None)
