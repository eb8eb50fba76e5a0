"""Experts whose weights are MXFP4, on a few tokens."""

import itertools

import torch
from torch import Tensor

from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    normal,
    route_tokens,
)


def operations(z: Sizes) -> int:
    return 6 * z["T"] * z["TOP"] * z["HIDDEN"] * z["WIDTH"]


def bytes_moved(z: Sizes, first: Tensor, x: Tensor, **_: object) -> int:
    weights = 3 * z["HIDDEN"] * z["WIDTH"] * 17 // 32
    biases = 4 * z["WIDTH"] + 2 * z["HIDDEN"]
    used = int((first.diff() > 0).sum())
    return used * (weights + biases) + int(x.nbytes) * (1 + z["TOP"])


def make_layer(z: Sizes, name: str, rows: int, columns: int) -> Arguments:
    blocks = z["E"], rows, columns // 32
    return {
        f"w_{name}": torch.randint(0, 256, (*blocks, 16), dtype=torch.uint8),
        f"s_{name}": torch.randint(119, 123, blocks, dtype=torch.uint8),
        f"b_{name}": normal(z["E"], rows),
    }


def make(z: Sizes) -> Arguments:
    return {
        **route_tokens(z, 0.5),
        "x": normal(z["T"], z["HIDDEN"]),
        **make_layer(z, "in", 2 * z["WIDTH"], z["HIDDEN"]),
        **make_layer(z, "out", z["HIDDEN"], z["WIDTH"]),
    }


def widened(packed: Tensor, exponents: Tensor) -> Tensor:
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(2).int()
    scales = (exponents.float() - 127).exp2()[..., None]
    return (torch.cat([magnitudes, -magnitudes])[codes] * scales).flatten(1)


def truth(
    z: Sizes,
    x: Tensor,
    w_in: Tensor,
    s_in: Tensor,
    b_in: Tensor,
    w_out: Tensor,
    s_out: Tensor,
    b_out: Tensor,
    first: Tensor,
    route: Tensor,
    share: Tensor,
) -> Arguments:
    y = torch.zeros(len(route), z["HIDDEN"])
    for e, (low, high) in enumerate(itertools.pairwise(first.tolist())):
        rows = route[low:high]
        both = x[rows // z["TOP"]].float() @ widened(w_in[e], s_in[e]).T + b_in[e]
        gate, up = both[:, ::2].clamp(max=7), both[:, 1::2].clamp(-7, 7)
        active = gate * (1.702 * gate).sigmoid() * (up + 1)
        y[rows] = share[rows, None] * (active @ widened(w_out[e], s_out[e]).T + b_out[e])
    return {"y": y}
