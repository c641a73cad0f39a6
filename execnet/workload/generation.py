"""The workload of a language model: each inference is one prompt and the tokens that follow it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..graph.config import Config
from ..graph.decoder import LOGITS, TOKENS, find_decoder, longest_sequence
from ..graph.fills import SMALL_VOCABULARY, Context, fill_for
from ..graph.model_file import ModelFile
from ..graph.roles import role_of
from ..graph.structure import Graph
from ..results.notices import Notices
from ..settings import NEW_TOKENS, Given, Settings
from ..support.errors import UsageError
from ..tensors.spec import Spec, Values
from . import prompts
from .data import DataReader
from .plan import Planner
from .units.sequence import TokenSequence
from .workload import GENERATED, Workload


def plan_generation(
    model: ModelFile, signature: Graph, settings: Settings, config: Config, given: Sequence[Values]
) -> Workload:
    options, notices = settings.inputs, Notices()
    roles = {spec.name: role_of(spec, model.flow) for spec in signature.inputs}
    decoder = find_decoder(model.source, signature, model.flow, roles, may_share=config.may_share_cache)
    decoder.new_tokens = options.new_tokens or NEW_TOKENS
    spec = next(each for each in signature.inputs if each.name == decoder.tokens)
    reader = DataReader(signature.inputs, [spec.name], "input", "-d", notices.add)
    # Another model's prompts come under whatever name that has for them.
    data = reader.read_inputs(options, [{spec.name: next(iter(each.values()))} for each in given])
    vocabulary = config.facts.get("vocabulary", SMALL_VOCABULARY)
    fill = fill_for(spec, replace(roles[spec.name], kind="index"), Context({}, None, 0, 1, 0, vocabulary))
    sets = prompts.prompts(options, spec, data, model.path, fill)
    lengths = [each[spec.name].value.shape[1] for each in sets]
    context = config.facts.get("context") or longest_sequence(decoder, model.flow, roles)
    if context and max(lengths) + decoder.new_tokens > context:
        raise UsageError(
            f"A prompt of {max(lengths):,} tokens and {decoder.new_tokens:,} new ones do not fit the model's context "
            f"of {context:,} tokens. Shorten the prompt, or lower --new-tokens."
        )
    # The first step is an ordinary inference, whose mask, positions and empty cache the planner knows how to make.
    workload = Planner(model, signature, Settings.of(seed=options.seed), config, sets).workload()
    for values in workload.sets:
        for name, kind in decoder.followers.items():
            if kind in ("segments", "logits to keep"):
                values[name] = np.full_like(values[name], kind != "segments")
    tokenizer = partial(prompts.tokenizer_of, model.path) if options.prompt else None
    is_random = sets[0][spec.name].origin == GENERATED
    return replace(
        workload,
        outputs=[Spec(TOKENS, "int64", (decoder.new_tokens,)), Spec(LOGITS, "float32", (decoder.new_tokens, None))],
        shown=[TOKENS],
        origins=[] if is_random else workload.origins,
        guesses=[Given("seed", str(options.seed))] if is_random else [],
        notices=[*notices, *config.notices],
        unit=TokenSequence(workload.unit.mix, decoder=decoder, prompt_lengths=lengths, open_tokenizer=tokenizer),
    )
