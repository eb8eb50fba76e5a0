"""The gated delta rule over packed prompts."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    ints,
    normal,
)


def operations(z: Sizes) -> int:
    return 6 * z["T"] * z["H"] * z["DK"] * z["DV"]


def unit_vectors(z: Sizes) -> Tensor:
    return F.normalize(torch.randn(z["T"], z["H"] // z["G"], z["DK"]), dim=-1).bfloat16()


def make(z: Sizes) -> Arguments:
    T, H, DK, DV = z["T"], z["H"], z["DK"], z["DV"]
    return {
        "q": unit_vectors(z),
        "k": unit_vectors(z),
        "v": normal(T, H, DV),
        "g": -0.1 * torch.rand(T, H),
        "beta": normal(T, H).sigmoid(),
        "first": ints(batches.scan_offsets(z)),
        "initial": 0.1 * torch.randn(z["B"], H, DK, DV),
        "scale": DK**-0.5,
    }


def truth(
    z: Sizes,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    first: Tensor,
    initial: Tensor,
    scale: float,
) -> Arguments:
    q, k = (x.float().repeat_interleave(z["G"], 1) for x in (q, k))
    out = torch.empty_like(v, dtype=torch.float32)
    decay = g.exp()[..., None, None]
    for state, (low, high) in zip(initial, itertools.pairwise(first.tolist()), strict=True):
        for t in range(low, high):
            state *= decay[t]
            surprise = v[t, :, None] - k[t, :, None] @ state
            state += k[t, :, :, None] * (beta[t, :, None, None] * surprise)
            out[t] = (q[t, :, None] @ state)[:, 0]
    return {"o": scale * out, "final": initial}
