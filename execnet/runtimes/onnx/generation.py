"""Greedy decoding on bound tensors. One inference is one whole sequence, and no cache is ever copied."""

import ctypes
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...graph.decoder import CACHE_AXIS, LOGITS, TOKENS
from ...graph.parts import EMBEDDING, ENCODER, FIRST_DECODER
from ...schedule.engine import Outcome, Request
from ...support import clock
from ...support.errors import ModelError
from ...tensors import dtypes
from ...tensors.spec import Values
from ..bound import FAILED, Workload
from .devices import Placement
from .failures import explained
from .python_memory import PythonMemory


class _Steps:
    """All that can be made ahead for the later steps after a prompt of one shape."""

    def __init__(self, memory: "GeneratingMemory", first: Values) -> None:
        decoder, wrap = memory.decoder, memory.wrapped
        self.shape = batch, length = first[decoder.tokens].shape
        self.token = np.zeros((batch, 1), first[decoder.tokens].dtype)
        self.token_value = wrap(self.token)
        count = decoder.lead + max(decoder.new_tokens, decoder.longest_answer)
        steps = [(past, 1) for past in range(length, length + count - 1)]
        names = [name for name in decoder.followers if name in memory.later_inputs]
        later = {name: decoder.following(name, first[name], steps) for name in names}
        self.followers = [[(name, wrap(values[step])) for name, values in later.items()] for step in range(count - 1)]
        self.buffers = {}
        for name, size in decoder.buffers.items():
            shape = list(first[name].shape)
            shape[CACHE_AXIS] = size or length + count
            self.buffers[name] = memory.on_device(np.zeros(shape, first[name].dtype))


class _Text:
    """Chooses the tokens of one sequence, or of a batch of them, and notes when each was chosen."""

    def __init__(self, memory: "GeneratingMemory", request: Request, keeps_logits: bool) -> None:
        decoder = memory.decoder
        self._opening, self._lead, self._forced = decoder.opening, decoder.lead, decoder.forced.get(request.input_set)
        self.is_answer = bool(decoder.longest_answer) and not keeps_logits
        self.is_answer &= decoder.only_answers or request.keep_outputs
        self._count = decoder.longest_answer if self.is_answer else decoder.new_tokens
        self._suppressed = np.array(self._opening.suppressed if self._opening else [], np.intp)
        self._ended: Any = False
        self.tokens: list[np.ndarray] = []
        self.logits: list[np.ndarray] | None = [] if keeps_logits else None
        self.marks: list[int] = []

    def next_tokens(self, step: int, rows: np.ndarray) -> Any:
        """What to feed after a step that gave these logits. None once the sequence is whole."""
        opening, made = self._opening, len(self.tokens)
        if opening and step == 0 and opening.highest >= rows.shape[1]:
            raise ModelError(f"The configuration names the token {opening.highest:,}, which the model does not have.")
        if opening and step < self._lead:
            known = opening.tokens[step + 1]
            return np.take(opening.languages, rows[:, opening.languages].argmax(1)) if known is None else known
        if self.logits is not None:
            self.logits.append(rows.astype(np.float32))
        if opening:
            rows[:, self._suppressed if made else [*opening.suppressed, *opening.suppressed_at_first]] = -np.inf
        chosen = rows.argmax(1)
        self.marks.append(clock.now_ns())
        for row, token in enumerate(chosen.tolist()):
            if np.isnan(rows[row, token]):
                raise ModelError(f"The logits of step {made + 1} hold NaN, so no token can be chosen.")
        if opening and self.is_answer:  # a row that has ended repeats its last token
            chosen = np.where(self._ended, self.tokens[-1], chosen) if made else chosen
            self._ended = np.array([token in opening.ends for token in chosen.tolist()])
        self.tokens.append(chosen)
        if made + 1 == self._count or (self.is_answer and self._ended.all()):
            return None
        return chosen if self._forced is None or self.is_answer else self._forced[..., made]

    def outputs(self) -> Values:
        lists = {TOKENS: self.tokens} | ({LOGITS: self.logits} if self.logits else {})
        stacked = {name: np.stack(each, axis=1) for name, each in lists.items()}
        return {name: each[0] if len(each) == 1 else each for name, each in stacked.items()}


class GeneratingMemory(PythonMemory):
    def __init__(
        self,
        network_id: int,
        workload: Workload,
        session: Any,
        run_options: Any,
        placement: Placement,
        parts: Mapping[str, Any],
    ) -> None:
        """`session` is the decoder's, and `parts` has the others by role."""
        super().__init__(network_id, workload, session, run_options, placement)
        assert workload.unit.loop
        self.decoder, self._parts = workload.unit.loop, dict(parts)
        self._host, self._cache_device = Placement().runtime_device(), placement.runtime_device()
        self.later_inputs = {each.name for each in session.get_inputs()}
        self._first_inputs = {each.name for each in parts.get(FIRST_DECODER, session).get_inputs()}
        self._chained = {past: name for past, name in self.decoder.caches.items() if past not in self.decoder.buffers}
        others = self.decoder.embedding.others if self.decoder.embedding else {}
        self._beside_tokens = {name: self.wrapped(value) for name, value in others.items()}
        self._steps: _Steps | None = None

    def wrapped(self, array: np.ndarray) -> Any:
        """The runtime's value keeps the array alive, and sees what is written to it."""
        return self._ort.OrtValue.ortvalue_from_numpy(array)

    def on_device(self, array: np.ndarray) -> Any:
        place, make = self._placement, self._ort.OrtValue
        if place.default_memory is None:
            return make.ortvalue_from_numpy(array, place.kind, place.device)
        value = make.ortvalue_from_shape_and_type(list(array.shape), array.dtype.type, memory_info=place.default_memory)
        self._ort.copy_tensors([self.wrapped(array)], [value])
        return value

    def execute(self, request: Request) -> Outcome:
        values = self._workload.sets[request.input_set]
        first = self.decoder.start or values
        text = _Text(self, request, request.keep_outputs and LOGITS in self._workload.shown)
        try:
            if self._steps is None or self._steps.shape != first[self.decoder.tokens].shape:
                self._steps = None  # so that there are never two caches
                self._steps = _Steps(self, first)
            start = self._generate(values, first, self._steps, text)
        except Exception as error:
            raise explained(error, FAILED) from None
        finally:
            self._since = 0
        if self.decoder.only_answers:
            self.decoder.answer_lengths[request.input_set] = len(text.tokens)
        return Outcome(start, text.marks[-1], text.outputs() if request.keep_outputs else None, text.marks)

    def _generate(self, values: Values, first: Values, steps: _Steps, text: _Text) -> int:
        """Returns the start. Our own work between the runs is on the clock, as is copying the prompt to a device."""
        decoder, session, chained = self.decoder, self._session, self._chained
        opener = self._parts.get(FIRST_DECODER, session)
        binding = self._new_binding(opener, steps, [*chained.values(), *decoder.crossed.values()])
        later = self._new_binding(session, steps, chained.values())
        held = {name: self.wrapped(value) for name, value in first.items() if name not in steps.buffers}
        source = {name: self.wrapped(value) for name, value in values.items()} if decoder.start else {}
        start = clock.now_ns()
        if source:
            self._encode(source, binding, later)
            text.marks.append(clock.now_ns())
        self._bind_tokens(binding, held[decoder.tokens])
        for name in self._first_inputs.intersection(held) - {decoder.tokens}:
            binding.bind_ortvalue_input(name, held[name]._ortvalue)
        outputs = self._ran(opener, binding)
        for place, name in enumerate(decoder.crossed, 1 + len(chained)):
            later.bind_ortvalue_input(name, outputs[place])
        del binding  # the prompt's logits can be large, and go with these outputs
        step = 0
        while (tokens := text.next_tokens(step, _last_rows(outputs[0], len(steps.token)))) is not None:
            for place, name in enumerate(chained, 1):
                later.bind_ortvalue_input(name, outputs[place])
            for name in chained.values():  # each step's cache is new, so the runtime must allocate it
                later.bind_output(name, self._cache_device)
            steps.token[:, 0] = tokens
            self._bind_tokens(later, steps.token_value)
            for name, value in steps.followers[step]:
                later.bind_ortvalue_input(name, value._ortvalue)
            del outputs
            outputs, step = self._ran(session, later), step + 1
        return start

    def _new_binding(self, session: Any, steps: _Steps, caches: Iterable[str]) -> Any:
        """Its outputs are the logits, then these caches, and then the shared buffers."""
        binding = session.io_binding()._iobinding
        binding.bind_output(self.decoder.logits, self._host)
        for name in caches:
            binding.bind_output(name, self._cache_device)
        for name, buffer in steps.buffers.items():
            binding.bind_ortvalue_input(name, buffer._ortvalue)
            binding.bind_ortvalue_output(self.decoder.caches[name], buffer._ortvalue)
        return binding

    def _ran(self, session: Any, binding: Any) -> Any:
        """The outputs, which keep their binding alive."""
        self._since = clock.now_ns()
        session._sess.run_with_iobinding(binding, self._run_options)
        return binding.get_outputs()

    def _outputs_of(self, role: str, inputs: Mapping[str, Any], names: Iterable[str]) -> Any:
        binding = self._parts[role].io_binding()._iobinding
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value._ortvalue)
        for name in names:
            binding.bind_output(name, self._cache_device)
        return self._ran(self._parts[role], binding)

    def _encode(self, inputs: Mapping[str, Any], first: Any, later: Any) -> None:
        links = self.decoder.from_encoder
        names = [name for name in dict.fromkeys(links.values()) if name not in inputs]
        outputs = self._outputs_of(ENCODER, inputs, names)
        for name, source in links.items():
            value = inputs[source]._ortvalue if source in inputs else outputs[names.index(source)]
            for binding, taken in ((first, self._first_inputs), (later, self.later_inputs)):
                if name in taken:
                    binding.bind_ortvalue_input(name, value)

    def _bind_tokens(self, binding: Any, tokens: Any) -> None:
        name = self.decoder.tokens
        if embedding := self.decoder.embedding:
            outputs = self._outputs_of(EMBEDDING, {name: tokens, **self._beside_tokens}, [embedding.output])
            binding.bind_ortvalue_input(embedding.target, outputs[0])
        else:
            binding.bind_ortvalue_input(name, tokens._ortvalue)

    def _bind(self, values: Values) -> Values:
        return values

    def _run(self, values: Values) -> tuple[int, int]:
        raise NotImplementedError("A sequence is run as a whole, by execute.")

    def _read(self, values: Values) -> Values:
        raise NotImplementedError("A sequence is run as a whole, by execute.")

    def close(self) -> None:
        super().close()
        self._steps, self._parts = None, {}


def _last_rows(logits: Any, batch: int) -> np.ndarray:
    """A view. A long prompt's logits can take hundreds of megabytes, and only its last token's are needed."""
    kind, width = dtypes.numpy_type(dtypes.BY_NUMBER[logits.element_type()]), logits.shape()[-1]
    size = math.prod(logits.shape()) * kind.itemsize  # old versions cannot be asked for it
    whole = (ctypes.c_char * size).from_address(logits.data_ptr())
    return np.frombuffer(memoryview(whole), kind).reshape(batch, -1, width)[:, -1]
