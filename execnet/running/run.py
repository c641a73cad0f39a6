"""`run`: N inferences, some at once, with each one's times and outputs."""

from collections.abc import Sequence

from ..measuring.loaded_model import LoadedModel
from ..measuring.subject import Subject
from ..process import pipes
from ..process.child import where_it_must_run
from ..workload.lazy import Reading
from .listed_runners import LineRunner, ListedRunner
from .listing import Listing
from .runner import Ran, Runner


def run(subjects: Sequence[Subject], *, retain: bool = False, listing: Listing | None = None) -> Ran:
    """With a `listing`, each inference is printed as it completes."""
    if listing is None:
        return where_it_must_run(subjects[0].settings, _run, subjects, retain)
    with pipes.lent(pipes.STDIN) as stdin, pipes.lent(pipes.STDOUT) as stdout:
        return where_it_must_run(subjects[0].settings, _run_listed, subjects, listing, stdin, stdout)


def _models(subjects: Sequence[Subject]) -> list[LoadedModel]:
    return [LoadedModel(subject, reading=Reading.IN_TURN) for subject in subjects]


def _run(subjects: Sequence[Subject], retain: bool) -> Ran:
    return Runner(_models(subjects), retain=retain).run()


def _run_listed(subjects: Sequence[Subject], listing: Listing, stdin: pipes.Lent, stdout: pipes.Lent) -> Ran:
    if subjects[0].settings.inputs.reads_stdin:
        return LineRunner(_models(subjects)[0], listing, stdin.descriptor, stdout.descriptor).run()
    return ListedRunner(_models(subjects), listing, stdout.descriptor).run()
