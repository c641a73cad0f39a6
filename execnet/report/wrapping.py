"""Fitting text into a terminal's width without splitting a word, a number from its unit, or a command."""

import re
import unicodedata

_UNIT = re.compile(r"(?:[µmn]?s|[kMGT]?B|[KMG]iB|dB)\W*$")
_FLAG, _VALUE = re.compile("--?[a-z][a-z-]*"), re.compile(r"[0-9]+|\S{1,20}=\S{1,20}")
_COMMAND = re.compile(r"(?<=: )(?=(execnet|git|pip|\S*python\S*) )")


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else not unicodedata.combining(each) for each in text)


def words_of(text: str) -> list[str]:
    words: list[str] = []
    for word in text.split(" "):
        is_unit = words and words[-1][-1:].isdigit() and _UNIT.match(word)
        is_value = words and _FLAG.fullmatch(words[-1]) and _VALUE.fullmatch(word)
        if is_unit or is_value:
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Later lines start with `indent`. A word that is longer than the width gets a line to itself."""
    if len(text) <= width and width_of(text) <= width:
        return [text]
    first, *words = words_of(text)
    lines, used = [first], width_of(first)
    for word in words:
        size = width_of(word)
        if used + 1 + size <= width or not lines[-1].strip():
            lines[-1] += f" {word}"
            used += 1 + size
        else:
            lines.append(indent + word if len(indent) + size <= width else word)
            used = width_of(lines[-1])
    return lines


def wrapped_command(text: str, width: int) -> list[str]:
    """With a shell's line continuations, so that it can still be pasted."""
    if width_of(text) <= width:
        return [text]
    first, *words = re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", text)
    lines = [first]
    for word in words:
        if width_of(f"{lines[-1]} {word} \\") <= width:
            lines[-1] += f" {word}"
        else:
            lines[-1] += " \\"
            lines.append(f"  {word}")
    return lines


def wrapped_message(text: str, width: int) -> list[str]:
    """A message that ends in a command shows the command on a line of its own."""
    match = _COMMAND.search(text)
    if match is None or width_of(text) <= width or text.endswith("."):
        return wrapped(text, width)
    return wrapped(text[: match.start() - 1], width) + wrapped_command(f"{text[match.start() :]}", width)
