"""How long work tells whoever is watching how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

listener: Callable[[str, float | None], None] | None = None


def report(text: str, fraction: float | None = None) -> None:
    if listener is not None:
        listener(text, fraction)


@contextmanager
def as_part_of(stage: str, fraction: Callable[[], float]) -> Iterator[None]:
    """Inside, what is reported goes under this stage, with the fraction of the whole work."""
    global listener
    outer = listener
    if outer is not None:
        listener = lambda text, _: outer(f"{stage}: {text}", fraction())  # noqa: E731
    try:
        yield
    finally:
        listener = outer
