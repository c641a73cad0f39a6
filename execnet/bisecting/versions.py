"""The versions in a range, each of which is fetched only when it is first needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..cases import rules
from ..measuring.subject import Subject, label, own_settings
from ..process import releases
from ..settings import Settings, refuse_repeats
from ..sources import revisions
from ..support.errors import UsageError

Options = Mapping[str, object]


@dataclass(eq=False)
class Version:
    name: str
    title: str
    source: str
    settings: Settings

    @cached_property
    def subject(self) -> Subject:
        rules.check("compare", [own_settings(self.source, self.settings)])
        return Subject.of(self.source, self.settings, self.name)


def _span(candidate: Options) -> tuple[str, str] | None:
    """The runtime and its range of releases."""
    spans = ((key, str(candidate.get(key))) for key in ("onnxruntime", "litert"))
    return next(((key, span) for key, span in spans if ".." in span), None)


def is_range(sources: Sequence[str], candidate: Options) -> bool:
    return any(map(revisions.is_range, sources)) or _span(candidate) is not None


def versions_in(sources: Sequence[str], settings: Settings, baseline: Options, candidate: Options) -> list[Version]:
    """The oldest first."""
    span = _span(candidate)
    if len(sources) > 1 or len(candidate) > bool(span) or (baseline and not span):
        raise UsageError("A range stands for all the sides. Leave out the other models, --baseline and --candidate.")
    (source,) = sources
    if span is None:
        found = [
            Version(each.commit, each.title, f"git:{each.commit}:{each.path}", settings)
            for each in revisions.revisions(source)
        ]
    elif revisions.is_range(source) or isinstance(candidate[span[0]], list):
        raise UsageError("There can be only one range, and no other candidate beside it. Search one at a time.")
    else:
        refuse_repeats(baseline, "--baseline")
        if baseline.keys() - {span[0]}:
            raise UsageError(f"Beside a range, --baseline can set only {span[0]}. Give other options as flags.")
        sides = [baseline] * bool(baseline) + [{span[0]: each} for each in releases.released(*span)]
        found = list({label(own): Version(label(own), "", source, settings.updated(own)) for own in sides}.values())
    if len(found) < 2:
        raise UsageError(f"There is only one version in {span[1] if span else source}. Give a wider range.")
    return found
