"""`record`, and the folder that it writes. Every command asks whether it was given one, so this file stays light."""

import os

INDEX, CALLS, ORDER = "recording.json", "calls.json", "order.npy"
UNFINISHED, TERMS = "unfinished", "terms.json"


def is_recording(source: object) -> bool:
    """Or one model of one."""
    if not isinstance(source, str | os.PathLike):
        return False
    folder = os.path.expanduser(source)
    return any(os.path.isfile(os.path.join(folder, name)) for name in (INDEX, CALLS, os.path.join(UNFINISHED, TERMS)))
