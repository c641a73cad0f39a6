"""The workload of a model that generates: each inference is one prompt, or one input of an encoder, and its tokens."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..graph.config import PREPROCESSOR, Config, folder_of
from ..graph.decoder import CACHE_AXIS, LOGITS, TOKENS, Decoder, find_decoder, longest_sequence
from ..graph.fills import SMALL_VOCABULARY, Context, fill_for
from ..graph.model_file import ModelFile
from ..graph.opening import opening_of
from ..graph.parts import EMBEDDING, ENCODER
from ..graph.roles import kind_by_name, role_of
from ..graph.structure import Graph
from ..results.notices import Notices
from ..settings import NEW_TOKENS, Given, Settings
from ..support.errors import UsageError
from ..tensors import dtypes, formats
from ..tensors.spec import Spec, Values
from . import prompts
from .data import DataReader
from .data_files import FileReader
from .datum import DataSet, Datum
from .plan import Planner
from .targets import Targets
from .units.encoded import EncodedSequence
from .units.sequence import TokenSequence
from .workload import GENERATED, Workload

_LONGEST_ANSWER = 512
_WHISPERS_RATE, _WHISPERS_FRAMES_PER_SECOND = 16000, 100
_OF_THE_DATA = ("input-tensor-data", "inputs", "input-sets", "seed", "mean", "std", "quantize-input")


def plan_generation(
    model: ModelFile, signature: Graph, settings: Settings, config: Config, given: Sequence[Values], *, answers: bool
) -> Workload:
    """With `answers`, the text is what the user wants, and not only its time."""
    decoder, first_step = find_decoder(model, signature, config)
    decoder.new_tokens = settings.inputs.new_tokens or NEW_TOKENS
    if settings.inputs.with_encoder != (ENCODER in model.parts):
        has = "has no encoder beside it" if settings.inputs.with_encoder else "needs its encoder (--with-encoder)"
        raise UsageError(f"{model.source} {has}. Name the folder that holds the whole model.")
    if decoder.parts and (settings.session.save_optimized_model or settings.judging.layers):
        flag = "--layers" if settings.judging.layers else "--save-optimized-model"
        raise UsageError(f"{flag} takes a model of one file, and {model.source} has several. Name one of them.")
    if ENCODER in model.parts:
        workload = _after_an_encoder(model, decoder, first_step, settings, config, given, answers)
    else:
        workload = _after_a_prompt(model, decoder, first_step, settings, config, given)
    assert isinstance(workload.unit, TokenSequence)
    if lacking := sorted(settings.judged_metrics & workload.unit.lacking_metrics):
        what = "sound" if lacking[0] == "rtfx" else "an encoder"
        raise UsageError(
            f"'{lacking[0]}' is a metric of models with {what}, and {model.source} has none. Leave it out."
        )
    workload.unit.files = [path.name for path in (*decoder.parts.values(), model.path) if decoder.parts]
    rows = () if workload.unit.batch == 1 else (workload.unit.batch,)
    shape = (*rows, None if decoder.longest_answer else decoder.new_tokens)
    outputs = [Spec(TOKENS, "int64", shape), Spec(LOGITS, "float32", (*rows, decoder.new_tokens, None))]
    return replace(workload, outputs=outputs, shown=[TOKENS])


def _batch(spec: Spec, settings: Settings, given: Sequence[Values]) -> int:
    """`spec` is the input whose first axis it is."""
    axis = spec.shape[0] if spec.shape else None
    for dim in settings.inputs.dim:
        if dim.name != axis or len(dim.mix) > 1:
            cure = f"as in --dim {axis}=4" if isinstance(axis, str) else "and this model has no name for that"
            raise UsageError(f"When tokens are generated, --dim sets only one size for the batch, {cure}.")
        return dim.mix[0][0]
    if given:  # by another model
        return len(next(iter(given[0].values())))
    fixed = {each.name: each.size for each in settings.session.fix_dim}
    return axis if isinstance(axis, int) else fixed.get(axis or "", 1)


def _prompts(
    model: ModelFile, spec: Spec, settings: Settings, config: Config, data: Sequence[DataSet], batch: int
) -> list[DataSet]:
    context = Context({}, None, 0, 1, 0, config.facts.get("vocabulary", SMALL_VOCABULARY))
    fill = fill_for(spec, replace(role_of(spec, model.flow), kind="index"), context)
    return prompts.prompts(settings.inputs, spec, data, model.path, fill, batch)


def _first_steps(model: ModelFile, decoder: Decoder, signature: Graph, config: Config, sets: list[DataSet]) -> Workload:
    """The planner knows the shapes of an ordinary inference. All state then starts empty, or at zero."""
    workload = Planner(model, signature, Settings(), config, sets).workload()
    for values in workload.sets:
        for name in decoder.followers:
            (values[name],) = decoder.following(name, values[name], [(0, values[decoder.tokens].shape[1])])
        for spec in (spec for spec in signature.inputs if spec.name in decoder.caches | decoder.crossed):
            shape = list(values[spec.name].shape)
            if len(shape) == 4 and spec.shape and not isinstance(spec.shape[CACHE_AXIS], int):
                shape[CACHE_AXIS] = decoder.buffers.get(spec.name, 0)
            values[spec.name] = np.zeros(shape, values[spec.name].dtype)
    return workload


def _require_room(prompt: int, new: int, context: int | None, cure: str) -> None:
    if context and prompt + new > context:
        raise UsageError(
            f"A prompt of {prompt:,} tokens and {new:,} new ones do not fit the model's context of {context:,} tokens. "
            f"{cure} --new-tokens."
        )


def _after_a_prompt(
    model: ModelFile, decoder: Decoder, signature: Graph, settings: Settings, config: Config, given: Sequence[Values]
) -> Workload:
    options, notices = settings.inputs, Notices()
    spec = next(each for each in signature.inputs if each.name == decoder.tokens)
    reader = DataReader(
        FileReader(Targets({each.name: each for each in signature.inputs}, [spec.name], "input", notices.add))
    )
    # Another model's prompts come under whatever name that has for them.
    data = reader.read_inputs(options, [{spec.name: next(iter(each.values()))} for each in given])
    batch = _batch(spec, settings, given)
    sets = _prompts(model.parts[EMBEDDING] if decoder.embedding else model, spec, settings, config, data, batch)
    lengths = [each[spec.name].value.shape[1] for each in sets]
    context = longest_sequence(decoder, signature, model.flow, config)
    _require_room(max(lengths), decoder.new_tokens, context, "Shorten the prompt, or lower")
    workload = _first_steps(model, decoder, signature, config, sets)
    tokenizer = partial(prompts.tokenizer_of, model.path) if options.prompt else None
    workload = _with_its_origins(workload, settings, is_random=sets[0][spec.name].origin == GENERATED)
    unit = TokenSequence(
        workload.unit.mix, decoder=decoder, prompt_lengths=lengths, open_tokenizer=tokenizer, batch=batch
    )
    return replace(workload, notices=[*notices, *config.notices], unit=unit)


def _after_an_encoder(
    model: ModelFile,
    decoder: Decoder,
    signature: Graph,
    settings: Settings,
    config: Config,
    given: Sequence[Values],
    answers: bool,
) -> Workload:
    options, opening = settings.inputs, opening_of(config)
    workload, unit = _encoders_inputs(model.parts[ENCODER], decoder, settings, config, given)
    start = {decoder.tokens: Datum(GENERATED, np.full((unit.batch, 1), opening.tokens[0]))}
    decoder.opening, decoder.start = opening, _first_steps(model, decoder, signature, config, [start]).sets[0]
    context = longest_sequence(decoder, signature, model.flow, config)
    _require_room(len(opening.tokens), decoder.new_tokens, context, "Lower")
    if options.prompt or options.input_tensor_data or options.inputs:
        if answers or settings.outputs.expect:
            decoder.longest_answer = options.new_tokens or (context or _LONGEST_ANSWER) - len(opening.tokens)
            decoder.only_answers = answers
        if answers and (folder_of(model.path) / "tokenizer.json").is_file():
            unit.open_tokenizer = partial(prompts.tokenizer_of, model.path, "Showing the text")
    return replace(workload, unit=unit)


def _encoders_inputs(
    encoder: ModelFile, decoder: Decoder, settings: Settings, config: Config, given: Sequence[Values]
) -> tuple[Workload, EncodedSequence]:
    """They are planned as for the encoder alone, so sound, images and sentences are prepared as always."""
    assert encoder.graph
    options, specs = settings.inputs, encoder.graph.inputs
    if not (spec := next((each for each in specs if kind_by_name(each) != "mask"), None)):
        raise UsageError(f"The encoder {encoder.path} takes no input. Export it again.")
    batch, takes_text = _batch(spec, settings, given), dtypes.is_integer(spec.dtype) and len(spec.shape or ()) == 2
    if (options.prompt or options.prompt_tokens) and not takes_text:
        raise UsageError(f"This model's encoder takes '{spec.name}', and no prompt. Give sound or images with -d.")
    own = settings.only(_OF_THE_DATA).updated({"input-name": [spec.name]})  # a mask follows from it
    names = {each.name for each in specs}
    sets = [each if each.keys() <= names else {spec.name: next(iter(each.values()))} for each in given]
    if takes_text and not (sets or options.input_tensor_data or options.inputs):
        sets, own = _prompts(encoder, spec, settings, config, [], batch), own.without("input-sets")
    is_whisper = "whisper" in (config.generation.get("type"), config.generation.get("model_type"))
    if is_whisper and PREPROCESSOR not in config.preparing:  # onnxruntime-genai's folder has none
        bands = next((size for size in (spec.shape or ())[1:2] if isinstance(size, int)), 80)
        extractor = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": bands}
        facts = {"sample rate": _WHISPERS_RATE} | config.facts
        config = replace(config, facts=facts, preparing={PREPROCESSOR: extractor})
    planner = Planner(encoder, encoder.graph, own, config, sets)
    workload = planner.workload()
    size = sum(value.nbytes // max(1, len(value)) for values in workload.sets for value in values.values())
    formats.require_room(size * (batch - 1), f"Batches of {batch:,}", "Choose a smaller one with --dim.")
    for values in workload.sets:
        if (rows := len(values[spec.name])) not in (1, batch):
            raise UsageError(
                f"The data for '{spec.name}' has {rows} rows, and the batch has {batch}. Set it with --dim."
            )
        values |= {name: np.repeat(value, batch // rows, axis=0) for name, value in values.items() if rows < batch}
    lengths = [values[spec.name].shape[-1] for values in workload.sets]
    seconds = planner.sound_seconds or [frames / _WHISPERS_FRAMES_PER_SECOND for frames in lengths if is_whisper]
    is_random = workload.sources[spec.name] == GENERATED
    unit = EncodedSequence(
        workload.unit.mix,
        decoder=decoder,
        prompt_lengths=lengths if takes_text else [0] * len(lengths),
        batch=batch,
        source=spec.name,
        seconds=seconds,
    )
    return _with_its_origins(workload, settings, is_random=is_random), unit


def _with_its_origins(workload: Workload, settings: Settings, *, is_random: bool) -> Workload:
    """All else follows from the prompt or the encoder's input, and so is no guess."""
    guesses = [Given("seed", str(settings.inputs.seed))] if is_random else []
    return replace(workload, origins=[] if is_random else workload.origins, guesses=guesses)
