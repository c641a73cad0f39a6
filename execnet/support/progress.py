"""How long work tells whoever is watching how far it has come."""

from collections.abc import Callable

listener: Callable[[str, float | None], None] | None = None


def report(text: str, fraction: float | None = None) -> None:
    if listener is not None:
        listener(text, fraction)
