"""Builds the example models in models/. The same seeds give the same weights.

python scripts/build_models.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from graphs import Builder

SEVEN = """\
 0  2 14 16 16 16 11  0
 0  1  6  5  6 15  9  0
 0  0  0  0  5 16  2  0
 0  0  0  1 13 10  0  0
 0  0  0  7 16  3  0  0
 0  0  0 13 10  0  0  0
 0  0  4 16  4  0  0  0
 0  0  8 14  0  0  0  0
"""
WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def digits() -> onnx.ModelProto:
    """Trained on scikit-learn's copy of the UCI handwritten digits (E. Alpaydin and C. Kaynak, CC BY 4.0)."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    train, held_out = slice(0, 1500), slice(1500, None)
    draw = np.random.default_rng(0)
    weights = [draw.normal(0, 0.15, (64, 32)), np.zeros(32), draw.normal(0, 0.15, (32, 10)), np.zeros(10)]

    def forward(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(0, x @ weights[0] + weights[1])
        scores = np.exp(hidden @ weights[2] + weights[3])
        return hidden, scores / scores.sum(1, keepdims=True)

    x = pixels[train] / 16
    for _ in range(1500):
        hidden, probabilities = forward(x)
        error = (probabilities - np.eye(10)[labels[train]]) / len(x)
        back = error @ weights[2].T * (hidden > 0)
        for weight, slope in zip(weights, (x.T @ back, back.sum(0), hidden.T @ error, error.sum(0)), strict=True):
            weight -= 0.3 * (slope + 1e-3 * weight)
    accuracy = np.mean(forward(pixels[held_out] / 16)[1].argmax(1) == labels[held_out])

    # Rounded, so that the last bits of another machine's arithmetic do not show.
    first, first_bias, second, second_bias = (each.round(3).astype(np.float32) for each in weights)
    graph = Builder()
    flat = graph.node("Flatten", graph.input("pixels", [1, 8, 8]))
    hidden = graph.node("Relu", graph.node("Gemm", flat, first / 16, first_bias))
    graph.output("probabilities", graph.node("Softmax", graph.node("Gemm", hidden, second, second_bias)), [1, 10])
    return graph.model(
        f"Classifies an 8x8 digit, pixels 0 to 16. {accuracy:.0%} right on {len(labels[held_out])} held out."
    )


def encoder() -> onnx.ModelProto:
    graph, width = Builder(), 128
    ids = graph.input("input_ids", ["batch", "sequence"], np.int64)
    mask = graph.node("Cast", graph.input("attention_mask", ["batch", "sequence"], np.int64), to=1)
    bias = graph.node("Unsqueeze", graph.node("Mul", graph.node("Sub", np.float32(1), mask), np.float32(-1e4)), [1])
    x = graph.node("Gather", graph.weights(256, width), ids)
    query, key, value, up, down = (
        graph.weights(*shape) for shape in [(width, width)] * 3 + [(width, 256), (256, width)]
    )
    for _ in range(4):  # the layers share their weights, which keeps the file small
        keys = graph.node("Transpose", graph.node("MatMul", x, key), perm=[0, 2, 1])
        scores = graph.node("Add", graph.node("MatMul", graph.node("MatMul", x, query), keys), bias)
        x = graph.node("Add", x, graph.node("MatMul", graph.node("Softmax", scores), graph.node("MatMul", x, value)))
        x = graph.node("Add", x, graph.node("MatMul", graph.node("Relu", graph.node("MatMul", x, up)), down))
        x = graph.node("LayerNormalization", x, np.ones(width, np.float32))
    graph.output("embedding", graph.node("ReduceMean", x, axes=[1], keepdims=0), ["batch", width])
    return graph.model("A small transformer encoder with random weights and free dimensions.")


def stream() -> onnx.ModelProto:
    graph = Builder()
    chunk, state = graph.input("chunk", [1, 160]), graph.input("state", [1, 64])
    mixed = graph.node(
        "Add", graph.node("MatMul", chunk, graph.weights(160, 64)), graph.node("MatMul", state, graph.weights(64, 64))
    )
    following = graph.node("Tanh", mixed)
    graph.output("score", graph.node("Sigmoid", graph.node("MatMul", following, graph.weights(64, 1))), [1, 1])
    graph.output("next_state", following, [1, 64])
    return graph.model("A recurrent cell with random weights, whose state is to be fed back.")


def build(folder: Path) -> None:
    for make in (digits, encoder, stream):
        onnx.save(make(), folder / f"{make.__name__}.onnx")
    (folder / "digit-7.txt").write_text(SEVEN)
    (folder / "digit-labels.txt").write_text("\n".join(WORDS) + "\n")


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "models")
