"""A small random Hugging Face checkpoint for the Llama example, and the logits that it gives."""

import json

import numpy as np
import tensors
from harness import EXAMPLES

MODEL = EXAMPLES / "llama/model.yaml"
SIZES = {"LAYERS": 2, "HIDDEN": 32, "WIDTH": 48, "HKV": 2, "G": 2, "D": 16, "VOCAB": 50}
LAYER_SHAPES = {
    "input_layernorm": (32,),
    "self_attn.q_proj": (64, 32),
    "self_attn.k_proj": (32, 32),
    "self_attn.v_proj": (32, 32),
    "self_attn.o_proj": (32, 64),
    "post_attention_layernorm": (32,),
    "mlp.gate_proj": (48, 32),
    "mlp.up_proj": (48, 32),
    "mlp.down_proj": (32, 48),
}


def random_weights():
    shapes = {"embed_tokens": (50, 32), "norm": (32,)}
    shapes |= {f"layers.{n}.{name}": s for n in range(2) for name, s in LAYER_SHAPES.items()}
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": tensors.Tensor.of(
            "bf16", random.normal(len(shape) == 1, shape[-1] ** -0.5, shape)
        )
        for name, shape in shapes.items()
    }


WEIGHTS = random_weights()


def logits_of(tokens, weights=WEIGHTS):
    def weight(name):
        return weights[f"model.{name}.weight"].values

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * weight(name)

    def rotated(x):
        angles = np.arange(len(x))[:, None, None] * 1e5 ** (-np.arange(8) / 8)
        pairs = (x[..., :8] + 1j * x[..., 8:]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = weight("embed_tokens")[tokens]
    for layer in ("layers.0", "layers.1"):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (normed @ weight(f"{layer}.self_attn.{name}_proj").T).reshape(len(x), -1, 16)
            for name in "qkv"
        )
        scores = np.einsum("ihd,thd->hit", rotated(q), rotated(k).repeat(2, 1)) / 4
        p = np.tril(np.exp(scores))
        mixed = np.einsum("hit,thd->ihd", p / p.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + mixed.reshape(len(x), -1) @ weight(f"{layer}.self_attn.o_proj").T
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normed @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return head.values @ norm(x[-1], "norm")


def save_model(parent, weights=WEIGHTS, shards=1):
    """With a tensor that dfc could not take, and a shard that is not even there."""
    folder = parent / "model"
    folder.mkdir()
    weights = weights | {"model.rotary_emb.inv_freq": tensors.Tensor("f64", np.ones(8))}
    if shards == 1:
        tensors.save(folder / "model.safetensors", weights)
        return folder
    files = {name: f"model-{n % shards}.safetensors" for n, name in enumerate(weights)}
    for file in set(files.values()):
        tensors.save(folder / file, {n: weights[n] for n in weights if files[n] == file})
    index = {"metadata": {}, "weight_map": files | {"lm_head.weight": "absent.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder
