"""Mamba-2's scan over packed prompts."""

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
    return 4 * z["T"] * z["H"] * z["P"] * z["N"]


def make(z: Sizes) -> Arguments:
    T, H, P, N = z["T"], z["H"], z["P"], z["N"]
    return {
        "x": normal(T, H, P),
        "dt": normal(T, H),
        "dt_bias": -2 - 3 * torch.rand(H),
        "a": -1 - 3 * torch.rand(H),
        "b_in": normal(T, z["GROUPS"], N),
        "c_out": normal(T, z["GROUPS"], N),
        "skip": torch.randn(H),
        "first": ints(batches.scan_offsets(z)),
        "initial": normal(z["B"], H, P, N, dtype=torch.float32, scale=0.2),
    }


def truth(
    z: Sizes,
    x: Tensor,
    dt: Tensor,
    dt_bias: Tensor,
    a: Tensor,
    b_in: Tensor,
    c_out: Tensor,
    skip: Tensor,
    first: Tensor,
    initial: Tensor,
) -> Arguments:
    delta = F.softplus(dt.float() + dt_bias)
    decay = (delta * a).exp()
    group = torch.arange(z["H"]) // (z["H"] // z["GROUPS"])
    y, final = skip[:, None] * x.float(), initial.float()
    for state, (low, high) in zip(final, itertools.pairwise(first.tolist()), strict=True):
        for t in range(low, high):
            state.mul_(decay[t, :, None, None])
            state.addcmul_((delta[t, :, None] * x[t])[..., None], b_in[t, group, None])
            y[t] += (state * c_out[t, group, None]).sum(-1)
    return {"y": y, "final": final}
