"""JUnit XML: a test case for each comparison, check and error."""

from collections.abc import Iterator
from xml.etree import ElementTree

from ..results.records import Result
from . import plain, profiles, verdicts
from .blocks import printable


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

    for each in result.comparisons:
        if each.verdict == "error" or (each.verdict == "not_comparable" and result.errors):
            continue  # listed with the errors
        statuses = {
            "slower": "failure" if each.is_regression and not result.sweep else "",
            "inconclusive": "skipped",
            "new": "skipped",
            "not_comparable": "error",
        }
        causes = [
            found
            for found in result.explanations
            if (found.baseline, found.candidate) == (each.baseline, each.candidate)
        ]
        details = "\n".join(plain.lines(block for found in causes for block in profiles.explanation(found)))
        add(
            each.case or each.candidate,
            f"{each.metric} against the baseline",
            "failure" if result.is_undecided(each) else statuses.get(each.verdict, ""),
            verdicts.sentence(each),
            details,
            each.seconds,
        )
    for check in result.checks:
        add(check.run, check.check, "" if check.held else "failure", f"{check.check}: {check.detail}")
    for skipped in result.not_checked:
        add(skipped.run, skipped.what, "skipped", f"Not checked: {skipped.reason}.")
    for name in result.removed:
        add(name, "exists", "skipped", "Removed: the baseline had it, and the candidate has not.")
    for problem in result.errors:
        add(problem.run, "runs", "error", problem.message)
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
