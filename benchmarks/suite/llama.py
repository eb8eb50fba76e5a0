"""One decode step of a model of Llama's family, from the tokens to the logits, on random weights.

Each layer has tensors of its own, `w_qkv0`, `keys0` and so on, so the layers share their kernels.
A cache has SLOTS places for each sequence, and every new token is at position CONTEXT - 1. The
graphs read that from `position` when they run. The peer stores at `position` too, but attends to a
fixed slice of CONTEXT places: without a mask, SDPA is free to take its fastest kernel.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

EPSILON = 1e-5
# Flatter attention would average the values away, and hide its own faults.
SCORE_DEVIATION = 2.0


def normal(*shape: int, deviation: float = 1.0, mean: float = 0.0) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16).normal_(mean, deviation)


def weights(rows: int, columns: int, gain: float = 1.0) -> Tensor:
    return normal(rows, columns, deviation=gain * columns**-0.5)


def gains(size: int, mean: float = 1.0) -> Tensor:
    return normal(size, deviation=0.2 * mean, mean=mean)


def make_cache(z: Sizes) -> Arguments:
    return {name: normal(z["B"], z["HKV"], z["SLOTS"], z["D"]) for name in ("keys", "values")}


def make_layer(z: Sizes) -> Arguments:
    hidden, width, query_rows = z["HIDDEN"], z["WIDTH"], z["HKV"] * z["G"] * z["D"]
    # All the layers together add a little more to the stream than the embedding holds.
    branch = z["LAYERS"] ** -0.5
    layer = {
        "attention_gain": gains(hidden),
        "mlp_gain": gains(hidden),
        "w_qkv": weights(query_rows + 2 * z["HKV"] * z["D"], hidden),
        "w_out": weights(hidden, query_rows, gain=2 * branch),
        "w_gate_up": weights(2 * width, hidden),
        "w_down": weights(hidden, width, gain=branch),
    }
    layer["w_qkv"][:query_rows] *= SCORE_DEVIATION
    return layer


def per_layer(z: Sizes, make: Callable[[Sizes], Arguments]) -> Arguments:
    return {f"{name}{n}": x for n in range(z["LAYERS"]) for name, x in make(z).items()}


def caches_of(tensors: Mapping[str, Tensor]) -> Arguments:
    return {name: x for name, x in tensors.items() if name.startswith(("keys", "values"))}


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, EPSILON)


def attend_cache(
    z: Sizes, q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor, position: Tensor
) -> Tensor:
    """q, k and v are [B, heads, 1, D]. `position` is that of them all, as an i64[1]."""
    keys.index_copy_(2, position, k)
    values.index_copy_(2, position, v)
    used = keys[:, :, : z["CONTEXT"]], values[:, :, : z["CONTEXT"]]
    return F.scaled_dot_product_attention(q, *used, enable_gqa=z["G"] > 1).flatten(1)


@dataclass(frozen=True)
class Llama:
    theta: float
    tied: bool  # the embedding table is the lm_head too

    def make(self, z: Sizes) -> Arguments:
        hidden = z["HIDDEN"]
        frequencies = self.theta ** (torch.arange(0, z["D"], 2).float() / -z["D"])
        angles = torch.outer(torch.arange(z["SLOTS"]).float(), frequencies)
        tensors = {
            "token": torch.randint(z["VOCAB"], (z["B"],), dtype=torch.int32),
            "position": torch.full((z["B"],), z["CONTEXT"] - 1, dtype=torch.int32),
            **per_layer(z, make_cache),
            **per_layer(z, make_layer),
            "cosines": angles.cos(),
            "sines": angles.sin(),
            "embedding": normal(z["VOCAB"], hidden, deviation=0.5),
            "final_gain": gains(hidden, mean=2 * hidden**-0.5 if self.tied else 1),
        }
        if not self.tied:
            tensors["w_head"] = weights(z["VOCAB"], hidden)
        return tensors

    def peer(self, z: Sizes, **tensors: Tensor) -> Arguments:
        kv_heads, heads = z["HKV"], z["HKV"] * z["G"]
        position = tensors["position"][:1].long()
        cos, sin = tensors["cosines"][position], tensors["sines"][position]
        x = F.embedding(tensors["token"], tensors["embedding"])
        own, cross = torch.cat((cos, cos), -1).to(x.dtype), torch.cat((-sin, sin), -1).to(x.dtype)
        for n in range(z["LAYERS"]):
            qkv = F.linear(rms_norm(x, tensors[f"attention_gain{n}"]), tensors[f"w_qkv{n}"])
            qk, v = qkv.view(z["B"], -1, 1, z["D"]).split((heads + kv_heads, kv_heads), 1)
            rotated = torch.addcmul(qk * own, qk.roll(z["D"] // 2, -1), cross)
            q, k = rotated.split((heads, kv_heads), 1)
            mixed = attend_cache(z, q, k, v, tensors[f"keys{n}"], tensors[f"values{n}"], position)
            x = x + F.linear(mixed, tensors[f"w_out{n}"])
            normed = rms_norm(x, tensors[f"mlp_gain{n}"])
            gate, up = F.linear(normed, tensors[f"w_gate_up{n}"]).chunk(2, -1)
            x = x + F.linear(F.silu(gate) * up, tensors[f"w_down{n}"])
        head = tensors["embedding" if self.tied else "w_head"]
        return {"logits": F.linear(rms_norm(x, tensors["final_gain"]), head), **caches_of(tensors)}

    def bytes_moved(self, z: Sizes, **tensors: Tensor) -> int:
        """The weights, the used part of the caches, a token's row of each table, and the logits."""
        tables = {"cosines", "sines"} if self.tied else {"cosines", "sines", "embedding"}
        caches = caches_of(tensors)
        whole = sum(tensors[name].nbytes for name in tensors.keys() - caches.keys() - tables)
        cached = sum(cache.nbytes for cache in caches.values()) * z["CONTEXT"] // z["SLOTS"]
        for_each_token = sum(tensors[name][0].nbytes for name in tables) + 2 * z["VOCAB"]
        return int(whole + cached + z["B"] * for_each_token)

    def operations(self, z: Sizes) -> int:
        query_rows, kv_rows = z["HKV"] * z["G"] * z["D"], z["HKV"] * z["D"]
        linear = z["HIDDEN"] * (2 * query_rows + 2 * kv_rows + 3 * z["WIDTH"])
        attention = 2 * query_rows * z["CONTEXT"]
        return 2 * z["B"] * (z["LAYERS"] * (linear + attention) + z["VOCAB"] * z["HIDDEN"])
