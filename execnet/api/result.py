"""A result as the Python API hands it out: it can save and report itself."""

from pathlib import Path

import msgspec

from ..results import result as found
from ..support import files
from ..support.errors import CheckFailed

_REPR_LENGTH = 160


class Result(found.Result):
    @classmethod
    def of(cls, result: found.Result) -> "Result":
        return cls(**msgspec.structs.asdict(result))

    @property
    def format(self) -> int:
        from ..results.file_format import FORMAT

        return FORMAT

    @property
    def strict(self) -> bool:
        return any(each.strict for each in self.comparisons)

    def __repr__(self) -> str:
        from ..report.summary import headline

        text = headline(self).text
        return f"<Result of {self.kind}: {text if len(text) <= _REPR_LENGTH else text[:_REPR_LENGTH] + '...'}>"

    def raise_for_status(self) -> None:
        """Raise CheckFailed, with the first lines of the report, unless the exit code is 0."""
        from ..report import plain, summary

        if self.exit_code:
            raise CheckFailed("\n".join(plain.lines(summary.answer(self, with_errors=True))), self.exit_code, self)

    def report(self, format: str = "plain") -> str:
        """The text of a report: 'plain', or the name of a report's flag, such as 'markdown', 'html' or 'junit'."""
        from ..report.exports import spelt, text_of

        return "".join(text_of(self, spelt(format)))

    def write(self, path: str | Path, format: str | None = None) -> None:
        """Write a report. Without `format`, the file's extension decides."""
        from ..report.exports import EXPORTS, format_of, refuse_replacing, spelt

        name = spelt(format or format_of(Path(path)))
        if name in EXPORTS:
            refuse_replacing(name, Path(path))
        files.write_text(Path(path), self.report(name))

    def save(self, path: str | Path) -> None:
        self.write(path, "json")


def load_result(path: str | Path) -> Result:
    """Open a saved result. Runs nothing that the file names."""
    from ..results import file_format

    return Result.of(file_format.read(path))
