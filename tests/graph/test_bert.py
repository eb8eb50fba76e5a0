"""The BERT example, on a small random checkpoint in Hugging Face's names."""

import math

import numpy as np
import pytest
import tensors
from harness import EXAMPLES, assert_close, settings

SIZES = {"LAYERS": 2, "HEADS": 2, "D": 16, "WIDTH": 48, "VOCAB": 50, "POSITIONS": 8}
LAYER_SHAPES = {
    "attention.self.query": (32, 32),
    "attention.self.key": (32, 32),
    "attention.self.value": (32, 32),
    "attention.output.dense": (32, 32),
    "attention.output.LayerNorm": (32,),
    "intermediate.dense": (48, 32),
    "output.dense": (32, 48),
    "output.LayerNorm": (32,),
}
TABLES = {"word": 50, "position": 8, "token_type": 2}
CALL = {
    "token": [[7, 49, 0, 21, 3], [5, 5, 30, 0, 0]],
    "segment": [[0, 0, 0, 1, 1], [0, 0, 1, 0, 0]],
    "length": [5, 3],
}


def random_weights(element):
    random = np.random.default_rng(0)
    shapes = {"embeddings.LayerNorm": (32,)}
    shapes |= {f"encoder.layer.{n}.{name}": s for n in range(2) for name, s in LAYER_SHAPES.items()}
    weights = {
        f"embeddings.{name}_embeddings.weight": random.normal(size=(rows, 32))
        for name, rows in TABLES.items()
    }
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, shape[-1] ** -0.5, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.3, shape[0])
    return {name: tensors.Tensor.of(element, values) for name, values in weights.items()}


def encoded(weights, token, segment, length):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].values.T + weights[f"{name}.bias"].values

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return (
            x * weights[f"{name}.LayerNorm.weight"].values
            + weights[f"{name}.LayerNorm.bias"].values
        )

    word, position, kind = (weights[f"embeddings.{x}_embeddings.weight"].values for x in TABLES)
    x = norm(word[token] + position[: len(token)] + kind[segment], "embeddings")
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        q, k, v = (
            linear(x, f"{layer}.attention.self.{name}").reshape(len(x), 2, 16)
            for name in ("query", "key", "value")
        )
        p = np.exp(np.einsum("ihd,thd->hit", q, k[:length]) / 4)
        mixed = np.einsum("hit,thd->ihd", p / p.sum(-1, keepdims=True), v[:length])
        x = x + linear(mixed.reshape(x.shape), f"{layer}.attention.output.dense")
        x = norm(x, f"{layer}.attention.output")
        up = linear(x, f"{layer}.intermediate.dense")
        active = up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
        x = norm(x + linear(active, f"{layer}.output.dense"), f"{layer}.output")
    return x


@pytest.mark.parametrize(("element", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
def test_a_padded_batch_is_encoded(dfc, device, element, tolerance):
    weights = random_weights(element)
    tensors.save(dfc.folder / "model.safetensors", weights)
    options = [*settings("-D", SIZES | {"ELEM": element}), *settings("--arg", CALL)]
    results = dfc.run(EXAMPLES / "bert/model.yaml", "--checkpoint=.", *options, device=device)
    wanted = [encoded(weights, *sequence) for sequence in zip(*CALL.values(), strict=True)]
    assert_close(results["hidden"], wanted, tolerance)
