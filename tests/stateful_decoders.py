"""Tiny decoders with each kind of state, and encoder-decoder models in each layout."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from graphs import Builder
from language_models import VOCABULARY
from onnx import helper

WIDTH, START, END = 16, 1, 2
TABLE = np.random.default_rng(1).normal(0, 1, (VOCABULARY, WIDTH)).astype(np.float32)


def _product(graph, x, seed, columns=WIDTH):
    """Its weights follow from the seed, so that all layouts are one model."""
    return graph.node("MatMul", x, np.random.default_rng(seed).normal(0, 0.5, (WIDTH, columns)).astype(np.float32))


def _attended(graph, x, keys, mask=None):
    """`x` and `keys` are [batch, 1, length, width]. Unmasked zeros in `keys` would change the result."""
    weights = graph.node("Sigmoid", graph.node("MatMul", x, graph.node("Transpose", keys, perm=[0, 1, 3, 2])))
    weights = graph.node("Add", weights, np.float32(0.01))
    if mask:
        weights = graph.node("Mul", weights, graph.node("Unsqueeze", graph.node("Cast", mask, to=1), [1, 2]))
    return graph.node(
        "Add", x, graph.node("Div", graph.node("MatMul", weights, keys), graph.node("ReduceSum", weights, [3]))
    )


def _with_state(graph, x, name, output, shape):
    """Adds a running sum of `x`, which is [batch, 1, length, width]."""
    state = graph.node("Reshape", graph.input(name, shape), [0, 1, 1, WIDTH])
    state = graph.node("Add", state, graph.node("ReduceSum", x, [2]))
    graph.output(output, graph.node("Reshape", state, [0, *shape[1:]]), shape)
    return graph.node("Add", x, graph.node("Sin", state))


def decoder(path="m.onnx", *, cache="growing", state=None, embeds=False):
    """`cache` is growing, or 64 long and scattered or shifted. `state` is an input's name, its output and its shape."""
    graph = Builder()
    if embeds:
        x = graph.input("inputs_embeds", ["batch_size", "sequence_length", WIDTH])
    else:
        x = graph.node("Gather", TABLE, graph.input("input_ids", ["batch_size", "sequence_length"], np.int64))
    x = graph.node("Unsqueeze", x, [1])
    mask = graph.input("attention_mask", ["batch_size", 64 if cache == "scattered" else "total_length"], np.int64)
    shape = ["batch_size", 1, "past_sequence_length" if cache == "growing" else 64, WIDTH]
    past, new = graph.input("past_key_values.0.key", shape), _product(graph, x, 2)
    if cache == "scattered":
        places = graph.node("Reshape", graph.input("cache_position", ["sequence_length"], np.int64), [1, 1, -1, 1])
        keys = graph.node("ScatterElements", past, graph.node("Expand", places, graph.node("Shape", new)), new, axis=2)
    else:
        keys = graph.node("Concat", past, new, axis=2)
    x = _attended(graph, _with_state(graph, x, *state) if state else x, keys, mask)
    graph.output("logits", _product(graph, graph.node("Squeeze", x, [1]), 3, VOCABULARY))
    graph.output("present.0.key", graph.node("Slice", keys, [-64], [2**31], [2]) if cache == "shifted" else keys)
    return graph.save(Path(path))


def embedding(path):
    graph = Builder()
    graph.input("image_features", ["image_tokens", WIDTH])
    graph.output("inputs_embeds", graph.node("Gather", TABLE, graph.input("input_ids", ["b", "n"], np.int64)))
    return graph.save(Path(path))


def grouped(path, length="past_sequence_length", **attributes):
    """With GroupQueryAttention, as onnxruntime-genai's builder writes it, and a convolution's state beside it."""
    graph = Builder()
    x = graph.node("Gather", TABLE, graph.input("input_ids", ["batch_size", "sequence_length"], np.int64))
    x = _with_state(graph, graph.node("Unsqueeze", x, [1]), "past.1.conv", "present.1.conv", ["batch_size", 4, 4])
    x, mask = graph.node("Squeeze", x, [1]), graph.input("attention_mask", ["batch_size", "total_length"], np.int64)
    last = graph.node("Cast", graph.node("Sub", graph.node("ReduceSum", mask, [1], keepdims=0), 1), to=6)
    total = graph.node("Cast", graph.node("Gather", graph.node("Shape", mask), 1), to=6)
    past = [graph.input(f"past_key_values.0.{part}", ["batch_size", 1, length, WIDTH]) for part in ("key", "value")]
    inputs = *(_product(graph, x, seed) for seed in (4, 5, 6)), *past, last, total
    out = graph.node("GroupQueryAttention", *inputs, domain="com.microsoft", num_heads=1, kv_num_heads=1, **attributes)
    graph.graph.node[-1].output.extend(["present.0.key", "present.0.value"])
    graph.output("logits", _product(graph, graph.node("Add", out, x), 3, VOCABULARY))
    graph.graph.output.extend(helper.make_tensor_value_info(f"present.0.{part}", 1, None) for part in ("key", "value"))
    return graph.save(Path(path))


def plain_tokens(path, prompt, count, states=()):
    """A plain loop over a decoder whose cache grows. `states` has the names and the shape of each other state."""
    session, tokens, fed = onnxruntime.InferenceSession(path), list(prompt), 0
    caches = [(f"past_key_values.0.{part}", f"present.0.{part}", [1, 1, 0, WIDTH]) for part in ("key", "value")]
    names = [each.name for each in session.get_outputs()]
    pairs = [each for each in (*caches, *states) if each[1] in names]
    state = {name: np.zeros([1, *shape[1:]], np.float32) for name, _, shape in pairs}
    for _ in range(count):
        feeds = {"input_ids": np.array([tokens[fed:]]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        outputs = dict(zip(names, session.run(None, feeds | state), strict=True))
        state, fed = {name: outputs[output] for name, output, _ in pairs}, len(tokens)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
    return tokens[len(prompt) :]


def _slowed(graph, x, work):
    """The same values, after this many sines."""
    count = graph.node("Add", graph.node("Mul", graph.node("Size", x), 0), work + 1)
    sines = graph.node("Sin", graph.node("Cast", graph.node("Range", 0, count, 1), to=1), name="extra")
    return graph.node("Add", x, graph.node("Mul", graph.node("ReduceMax", sines, keepdims=0), np.float32(0)))


def _encoder(path, layout, sound, work):
    graph = Builder()
    if sound:
        x = graph.input("audio_features" if layout == "genai" else "input_features", ["batch_size", 80, 3000])
        x = graph.node("Transpose", graph.node("Slice", x, [0, 0], [WIDTH, 20], [1, 2]), perm=[0, 2, 1])
    else:
        x = graph.node("Gather", TABLE, graph.input("input_ids", ["batch_size", "encoder_sequence_length"], np.int64))
        graph.input("attention_mask", ["batch_size", "encoder_sequence_length"], np.int64)
    x = _slowed(graph, _product(graph, x, 7), work)
    graph.output("hidden_states" if layout == "genai" else "last_hidden_state", x)
    if layout == "genai":
        graph.output("present_key_cross_0", _cross(graph, x))
    graph.save(path)


def _cross(graph, hidden):
    return graph.node("Unsqueeze", _product(graph, hidden, 8), [1])


def _branch(*sources):
    nodes = [helper.make_node("Identity", [source], [f"chosen_{at}"]) for at, source in enumerate(sources)]
    return helper.make_graph(nodes, "branch", [], [helper.make_tensor_value_info(n.output[0], 1, None) for n in nodes])


def _decoder(path, kind, sound, work):
    """`kind` is first, later, merged or genai."""
    graph, is_genai = Builder(), kind == "genai"
    ids = graph.input("input_ids", ["batch_size", "decoder_sequence_length"], np.int32 if is_genai else np.int64)
    x = graph.node("Unsqueeze", graph.node("Gather", TABLE, ids), [1])
    mask = None if sound else graph.input("encoder_attention_mask", ["batch_size", "encoder_sequence_length"], np.int64)
    keys = _product(graph, x, 2)
    if kind != "first":
        own, other = ("past_key_values.0.decoder.key", "past_key_values.0.encoder.key")
        own, other = ("past_key_self_0", "past_key_cross_0") if is_genai else (own, other)
        keys = graph.node("Concat", graph.input(own, ["batch_size", 1, "past_length", WIDTH]), keys, axis=2)
        cross = graph.input(other, ["batch_size", 1, "encoder_sequence_length", WIDTH])
    if kind in ("first", "merged"):
        made = _cross(graph, graph.input("encoder_hidden_states", ["batch_size", "encoder_sequence_length", WIDTH]))
        if kind == "merged":  # as Optimum's, its later steps give an empty cross-attention cache
            later = _branch(cross, graph.constant(np.zeros((0, 1, 1, WIDTH), np.float32)))
            is_later = graph.input("use_cache_branch", [1], bool)
            cross = graph.node("If", is_later, then_branch=later, else_branch=_branch(made, made))
            graph.graph.node[-1].output.append(made := "handed_on")
        else:
            cross = made
        graph.output("present.0.encoder.key", made)
    x = graph.node("Sin", _attended(graph, _attended(graph, x, keys), cross, mask))
    graph.output("logits", _slowed(graph, _product(graph, graph.node("Squeeze", x, [1]), 3, VOCABULARY), work))
    graph.output("present_key_self_0" if is_genai else "present.0.decoder.key", keys)
    graph.save(path)


def encoder_decoder(folder="t5", layout="merged", *, sound=False, precision="", work=(0, 0), **config):
    """`layout` is merged, split or genai. `work` is added to the encoder and to the decoder."""
    folder, config = Path(folder), {"decoder_start_token_id": START, "vocab_size": VOCABULARY} | config
    names = {"merged": {"merged": "_merged"}, "split": {"first": "", "later": "_with_past"}, "genai": {"genai": ""}}
    for kind, word in names[layout].items():
        name = f"decoder{word}_model" if kind == "later" else f"decoder_model{word}"
        _decoder(folder / f"{name}{precision}.onnx", kind, sound, work[1])
    _encoder(folder / f"encoder_model{precision}.onnx", layout, sound, work[0])
    if layout == "genai":
        files = {part: {"filename": f"{part}_model.onnx"} for part in ("encoder", "decoder")}
        (folder / "genai_config.json").write_text(json.dumps({"model": config | files | {"type": "whisper"}}))
    else:
        (folder / "config.json").write_text(json.dumps(config))
    if sound and layout != "genai":
        extractor = {"feature_extractor_type": "WhisperFeatureExtractor", "sampling_rate": 16000}
        (folder / "preprocessor_config.json").write_text(json.dumps(extractor))
    return folder


def plain_answer(inputs, count, opening=(START,), languages=(), suppressed=()):
    """A plain loop that keeps no cache. None in `opening` is a language."""
    folder = encoder_decoder("reference", "split", sound="input_features" in inputs)
    encoder, first = (onnxruntime.InferenceSession(folder / f"{part}_model.onnx") for part in ("encoder", "decoder"))
    feeds = {"encoder_hidden_states": encoder.run(None, inputs)[0]}
    feeds |= {"encoder_attention_mask": inputs["attention_mask"]} if "attention_mask" in inputs else {}
    tokens = [opening[0]]
    while len(tokens) < len(opening) + count:
        row = first.run(["logits"], feeds | {"input_ids": np.array([tokens])})[0][0, -1]
        if len(tokens) < len(opening):
            tokens.append(opening[len(tokens)] or max(languages, key=row.__getitem__))
        else:
            tokens.append(max(set(range(VOCABULARY)) - set(suppressed), key=row.__getitem__))
    return tokens[len(opening) :]
