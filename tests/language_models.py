"""Tiny decoders, in the two forms that real exports have."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from graphs import Builder

VOCABULARY, CONTEXT = 40, 200


def exported_by_optimum(name="m.onnx", *, late_work=0, flipped=False):
    """Its cache grows by Concat. With `late_work`, steps past position 10 do that many more products."""
    graph = Builder()
    ids = graph.input("input_ids", ["batch_size", "sequence_length"], np.int64)
    mask = graph.input("attention_mask", ["batch_size", "past_sequence_length + 1"], np.int64)
    positions = graph.input("position_ids", ["batch_size", "sequence_length"], np.int64)
    words = graph.node("Gather", graph.weights(VOCABULARY, 16), ids)
    x = graph.node(
        "Unsqueeze", graph.node("Add", words, graph.node("Gather", graph.weights(CONTEXT, 16), positions)), [1]
    )
    cache = {}
    for part in ("key", "value"):
        past = graph.input(f"past_key_values.0.{part}", ["batch_size", 1, "past_sequence_length", 16])
        cache[part] = graph.node("Concat", past, graph.node("MatMul", x, graph.weights(16, 16)), axis=2)
    scores = graph.node("MatMul", x, graph.node("Transpose", cache["key"], perm=[0, 1, 3, 2]))
    weights = graph.node("Mul", graph.node("Softmax", scores), graph.node("Cast", mask, to=1))
    hidden = graph.node("Squeeze", graph.node("Add", x, graph.node("MatMul", weights, cache["value"])), [1])
    logits = graph.node("MatMul", graph.node("Neg", hidden) if flipped else hidden, graph.weights(16, VOCABULARY))
    late = graph.node("Max", graph.node("Sub", graph.node("ReduceMin", positions, keepdims=0), 10), 0)
    rows = graph.node("Mul", late, late_work)
    work = graph.node("Sin", graph.node("Cast", graph.node("Range", 0, graph.node("Add", rows, 1), 1), to=1))
    nothing = graph.node("Mul", graph.node("ReduceMax", work, keepdims=0), np.float32(0))
    graph.output("logits", graph.node("Add", logits, nothing), ["batch_size", "sequence_length", VOCABULARY])
    for part, source in cache.items():
        graph.output(f"present.0.{part}", source, ["batch_size", 1, "past_sequence_length + 1", 16])
    return graph.save(Path(name))


def exported_by_genai(folder="lm", **session_options):
    """Its attention can update one buffer in place, and its head size is free."""
    graph = Builder()
    x = graph.node(
        "Gather", graph.weights(VOCABULARY, 32), graph.input("input_ids", ["batch_size", "sequence_length"], np.int64)
    )
    mask = graph.input("attention_mask", ["batch_size", "total_sequence_length"], np.int64)
    last = graph.node("Cast", graph.node("Sub", graph.node("ReduceSum", mask, [1], keepdims=0), 1), to=6)
    total = graph.node("Cast", graph.node("Gather", graph.node("Shape", mask), 1), to=6)
    shape = ["batch_size", 1, "past_sequence_length", "kv_cache_dim"]
    past = [graph.input(f"past_key_values.0.{part}", shape) for part in ("key", "value")]
    products = [graph.node("MatMul", x, graph.weights(32, width)) for width in (32, 16, 16)]
    out = graph.node(
        "GroupQueryAttention", *products, *past, last, total, domain="com.microsoft", num_heads=2, kv_num_heads=1
    )
    graph.graph.node[-1].output.extend(["present.0.key", "present.0.value"])
    graph.output("logits", graph.node("MatMul", graph.node("Add", out, x), graph.weights(32, VOCABULARY)))
    grown = ["batch_size", 1, "total_sequence_length", "kv_cache_dim"]
    graph.graph.output.extend(
        onnx.helper.make_tensor_value_info(f"present.0.{part}", 1, grown) for part in ("key", "value")
    )
    graph.save(Path(folder, "model.onnx"))
    decoder = {"filename": "model.onnx", "session_options": session_options}
    Path(folder, "genai_config.json").write_text(json.dumps({"model": {"context_length": CONTEXT, "decoder": decoder}}))
    return Path(folder)


def plain_logits(path, prompt, count):
    """Greedy decoding by a plain loop: one row for each new token."""
    session, tokens, rows = onnxruntime.InferenceSession(path), list(prompt), []
    cache, fed = [np.zeros((1, 1, 0, 16), np.float32)] * 2, 0
    for _ in range(count):
        feeds = {
            "input_ids": np.array([tokens[fed:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(fed, len(tokens))[None],
            "past_key_values.0.key": cache[0],
            "past_key_values.0.value": cache[1],
        }
        logits, *cache = session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})
        fed = len(tokens)
        rows.append(logits[0, -1])
        tokens.append(int(rows[-1].argmax()))
    return np.array(rows)
