"""One decode step of the gated delta rule, on a pool of states."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    normal,
)


def bytes_moved(z: Sizes, q: Tensor, k: Tensor, v: Tensor, **_: object) -> int:
    return 8 * z["B"] * z["H"] * z["DK"] * z["DV"] + int(q.nbytes + k.nbytes + 2 * v.nbytes)


def make(z: Sizes) -> Arguments:
    B, H, DK, DV = z["B"], z["H"], z["DK"], z["DV"]
    return {
        "q": normal(B, H // z["G"], DK),
        "k": normal(B, H // z["G"], DK),
        "v": normal(B, H, DV),
        "a": normal(B, H),
        "beta": normal(B, H),
        "a_log": torch.rand(H),
        "dt_bias": -2 * torch.rand(H),
        "slot": torch.randperm(z["SLOTS"])[:B].int(),
        "scale": DK**-0.5,
        "pool": 0.2 * torch.randn(z["SLOTS"], H, DK, DV),
    }


def unit_columns(z: Sizes, x: Tensor) -> Tensor:
    """One for each head of the group."""
    unit = x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
    return unit.repeat_interleave(z["G"], 1)[..., None]


def peer(
    z: Sizes,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    beta: Tensor,
    a_log: Tensor,
    dt_bias: Tensor,
    slot: Tensor,
    scale: float,
    pool: Tensor,
) -> Arguments:
    q, k = unit_columns(z, q.float()), unit_columns(z, k.float())
    state = pool[slot] * (-a_log.exp() * F.softplus(a + dt_bias)).exp()[..., None, None]
    correction = beta.float().sigmoid()[..., None] * (v - (state * k).sum(2))
    state = state + k * correction[:, :, None]
    pool[slot] = state
    return {"o": (scale * (state * q).sum(2)).to(v.dtype), "pool": pool}
