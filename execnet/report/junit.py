"""JUnit XML: a test case for each comparison, check and error."""

from collections.abc import Iterator
from xml.etree import ElementTree

from ..results.outcome import Status
from ..results.records import Check, Comparison
from ..results.result import Result
from . import plain, profiles, verdicts
from .blocks import printable

_TAGS = {Status.PASSED: "", Status.NEW: "skipped", Status.INCONCLUSIVE: "skipped"}
_TAGS |= {Status.UNDECIDED: "failure", Status.FAILED: "failure", Status.REFUSED: "error", Status.ERROR: "error"}


def junit(result: Result) -> Iterator[str]:
    suite = ElementTree.Element("testsuite", name=f"execnet {result.kind}", timestamp=result.created.removesuffix("Z"))
    seen: dict[tuple[str, str], int] = {}

    def add(owner: str, name: str, status: str, message: str, details: str = "", seconds: float = 0.0) -> None:
        seen[owner, name] = count = seen.get((owner, name), 0) + 1  # GitLab keeps only the first of one name
        # Jenkins takes the last dot for the end of a package.
        names = {"classname": f"execnet.{printable(owner or result.kind).replace('.', '_')}", "name": printable(name)}
        case = ElementTree.SubElement(suite, "testcase", names | {"time": f"{seconds:.3f}"})
        case.set("name", f"{names['name']} ({count})" if count > 1 else names["name"])
        child = ElementTree.SubElement(case, status or "system-out", {"message": printable(message)} if status else {})
        child.text = f"{printable(message)}\n{details}".strip()

    for found in result.by_case.values():
        causes = "\n".join(plain.lines(block for each in found.explanations for block in profiles.explanation(each)))
        known = (profiles.known_cause(cause) for each in found.explanations for cause in each.known_causes)
        causes = "\n".join([causes, *map(printable, known)])
        for each, status in found.outcome.parts:
            if isinstance(each, Check):
                reason = each.accepted and f"Accepted: {each.accepted}"
                add(found.name, each.check, _TAGS[status], f"{each.check}: {each.detail}", reason)
            elif not isinstance(each, Comparison):
                add(found.name, "runs", _TAGS[status], each.message)
            elif status < Status.REFUSED or not found.errors:  # otherwise the error says it
                name = f"{each.metric} against the baseline"
                add(found.name, name, _TAGS[status], verdicts.sentence(each), causes, each.seconds)
    for skipped in result.not_checked:
        add(skipped.run, skipped.what, "skipped", f"Not checked: {skipped.reason}.")
    for name in result.removed:
        add(name, "exists", "skipped", "Removed: the baseline had it, and the candidate has not.")
    for phrase in result.loosened:
        add("", "keeps its limits", "skipped", f"This change {phrase}.")
    if not result.complete:
        add("", "completes", "error", "It was stopped before it had finished.")
    if not len(suite):
        add("", "checks", "skipped", "It ran, but no check was asked for.")
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("time", f"{sum(each.seconds for each in result.comparisons):.3f}")
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
