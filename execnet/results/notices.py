"""Warnings. Scripts and tests know each by its code, which never changes, so its text may be reworded freely."""

from collections.abc import Callable, Iterable

import msgspec


class Notice(msgspec.Struct, frozen=True):
    code: str
    """One of those that docs/python.md lists."""
    text: str
    case: str = ""
    """The case or the model that it is about. Empty if it is about the whole command."""
    side: str = ""
    """'baseline' or 'candidate', if it is about one side of a comparison."""


class Notices(list[Notice]):
    """Collects notices, each of them once."""

    def add(self, code: str, text: str) -> None:
        self.take([Notice(code, text)])

    def take(self, notices: Iterable[Notice], **about: str) -> None:
        """`about` is the case or the side that they all concern."""
        fresh = (msgspec.structs.replace(each, **about) for each in notices)
        self[:] = dict.fromkeys([*self, *fresh])


Note = Callable[[str, str], None]
"""A collector's `add`."""
