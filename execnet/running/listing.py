"""Printing each inference as it completes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from ..measuring.loaded_model import LoadedModel
from ..results.records import Output
from ..schedule.engine import Outcome
from ..schedule.traffic import Ticket, Traffic
from ..support.errors import ExecnetError, WriteError, blamed_on, is_closed_pipe, presentable, reason
from ..tensors.spec import Values
from .lines import Lines
from .outputs import OutputKeeper


class Row(NamedTuple):
    run: str
    id: int
    worker: int
    input_set: int
    stream: int
    """-1 without streams."""
    step: int
    scheduled_ns: int
    start_ns: int
    end_ns: int
    source: str | None
    error: str | None
    outputs: Values | None
    """The very same object for as long as an input set's outputs repeat."""
    ranked: Sequence[Output] = ()


class Columns(NamedTuple):
    """What the rows will hold."""

    outputs: list[str] | None
    """None if only the first outputs can tell, as with --postprocess or generated text."""
    is_ranked: bool
    in_order_of_ids: bool


class RowFormat(Protocol):
    def begin(self, columns: Columns) -> None: ...

    def text(self, row: Row) -> bytes: ...

    def end(self) -> bytes: ...


class Listing(NamedTuple):
    """What the command line asks for. It can be sent to another process."""

    form: RowFormat
    keeps_rows: bool
    """Whether a report needs the rows afterwards too."""


class Lister:
    """Writing waits for the reader, which holds up the run. So nothing piles up."""

    def __init__(self, form: RowFormat, descriptor: int, on_closed: Callable[[], None], lines: Lines | None) -> None:
        # Not sys.stdout, whose lock a write that waits would keep from the main thread after Ctrl-C.
        self._file = open(descriptor, "wb", closefd=False)  # noqa: SIM115
        self._form, self._on_closed, self._lines = form, on_closed, lines
        self._held: dict[str, list[Row]] = {}
        self._is_closed = False

    def begin(self, models: Sequence[LoadedModel]) -> None:
        options = models[0].settings.outputs
        names = (
            None
            if options.postprocess or models[0].workload.unit.loop
            else [name for model in models for name in model.workload.shown]
        )
        names = [] if options.do_not_print_output else names and list(dict.fromkeys(names))
        in_order_of_ids = models[0].concurrency.mode == "futures" and not self._lines
        self._form.begin(Columns(names, bool(options.top_k), in_order_of_ids))

    def follow(self, model: LoadedModel, keeper: OutputKeeper, traffic: Traffic, origin_ns: int) -> None:
        """List this traffic's inferences, with their times counted from `origin_ns`."""
        lines, origins, is_shown = self._lines, model.workload.origins, not model.settings.outputs.do_not_print_output

        def tell(ticket: Ticket, worker: int, outcome: Outcome, error: BaseException | None) -> None:
            input_set = ticket.request.input_set
            source = lines.take_source(ticket.id) if lines else origins[input_set] if origins else None
            times = ticket.scheduled_ns - origin_ns, outcome.start_ns - origin_ns, outcome.end_ns - origin_ns
            try:
                outputs, ranked = keeper.shown(ticket) if is_shown and error is None else (None, [])
            except ExecnetError as refusal:
                if not lines:
                    raise
                outputs, ranked, error = None, [], blamed_on(str(source), refusal)
                traffic.first_error = traffic.first_error or error
            if outputs and (more := model.workload.unit.readable(outputs)):
                outputs = outputs | more
            message = None if error is None else str(presentable(error) if isinstance(error, Exception) else error)
            place = worker, input_set, ticket.stream, ticket.step
            self._add(Row(model.name, ticket.id, *place, *times, source, message, outputs, ranked))

        traffic.tell = tell
        self._held.pop(model.name, None)
        if model.workload.is_tentative:  # guessed inputs that fail are replaced, so failures wait for a first success
            self._held[model.name] = []

    def end(self) -> None:
        held = [row for rows in self._held.values() for row in rows]
        self._write(b"".join(map(self._form.text, held)) + self._form.end())

    def _add(self, row: Row) -> None:
        if self._is_closed:
            return
        if row.error is not None and row.run in self._held:
            self._held[row.run].append(row)
            return
        for each in (*self._held.pop(row.run, ()), row):
            self._write(self._form.text(each))

    def _write(self, text: bytes) -> None:
        if self._is_closed or not text:
            return
        try:
            self._file.write(text)
            self._file.flush()
        except OSError as error:
            self._is_closed = True
            with suppress(OSError):
                self._file.close()
            if not is_closed_pipe(error):
                raise WriteError(f"Cannot write the output: {reason(error)}.") from None
            self._on_closed()
