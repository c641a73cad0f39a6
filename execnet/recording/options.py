"""The options that an application gave a model, as settings."""

import os
import re
from pathlib import Path

from ..results.notices import Notices
from ..settings import DECLARATIONS, Settings
from ..support.errors import UsageError
from .stored import Part, sha256_of

# A recording may come from someone else, so it can name no code to run and no file to write.
_REPLAYED = {
    *("threads", "inter-op-threads", "parallel-execution", "optimization-level", "allocator", "memory-pattern"),
    *("session-config", "fix-dim", "fix-denotation", "compute", "provider-option", "signature"),
}
_OF_THIS_PROCESS = re.compile(
    r"[^=]*(path|file|dir\b|folder|lib\b|library|dump|stream=|_external_(alloc|free|empty))", re.I
)


def own_options(part: Part) -> tuple[Settings, list[str]]:
    """With what the application set beyond those."""
    options, others = {}, list(part.model.not_replayed)
    for key, value in part.model.options.items():
        if key not in _REPLAYED:
            others.append(f"--{key}")
        elif isinstance(value, list):
            left = [each for each in value if key != "fix-dim" and _OF_THIS_PROCESS.match(str(each))]
            others += [f"--{key} {str(each).partition('=')[0]}" for each in left]
            options[key] = [each for each in value if each not in left] or None
        else:
            options[key] = value
    try:
        return Settings().updated(options), others
    except UsageError as error:
        raise UsageError(f"{part.folder} has an option that cannot be replayed. {error}") from None


def settings_for(part: Part, given: Settings) -> Settings:
    """Its calls, under its own options where the user has set no others."""
    if given.inputs.input_tensor_data or given.inputs.inputs or given.inputs.generates:
        raise UsageError(f"{part.folder} is a recording, which supplies the inputs. For others, name a model instead.")
    own = own_options(part)[0].without(*["provider-option"] * ("compute" in given.given))
    return own.overridden_by(given).updated({"data": str(part.folder)})


def model_of(part: Part) -> str:
    if not part.model.path:
        raise UsageError(f"{part.folder} had no room for its model. Record it again with a larger --max-size.")
    if not part.file.is_file():
        raise UsageError(
            f"{part.folder} was recorded from {part.file}, which is gone. "
            f"Put it back, or name the model and add -d {part.folder}."
        )
    return str(part.file)


def differences(part: Part) -> Notices:
    """How a replay differs from what was recorded."""
    notices = Notices()
    if others := own_options(part)[1]:
        text = f"The application also set: {', '.join(others)}. The replay has these only if you give them."
        notices.add("options-not-replayed", text)
    if sha256_of(part.file) != part.model.sha256:
        notices.add("model-changed", f"{part.file} has changed since it was recorded, and is used as it is now.")
    return notices


def gate_case(part: Part, given: Settings) -> dict[str, object]:
    """As a gate file in the current folder holds it. What the user has given goes to [defaults]."""
    own = settings_for(part, given).without(*given.given).changed()
    keys = {DECLARATIONS[key].option.alias or key: value for key, value in own.items()}
    paths = {"model": model_of(part), "data": os.path.relpath(part.folder)}
    return {"name": part.name, "model": "", **keys, **{key: Path(path).as_posix() for key, path in paths.items()}}
