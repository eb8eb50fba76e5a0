"""Many small experts on a long prompt."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    normal,
    route_tokens,
)


def operations(z: Sizes) -> int:
    return 6 * z["T"] * z["TOP"] * z["HIDDEN"] * z["WIDTH"]


def make(z: Sizes) -> Arguments:
    hidden, width = z["HIDDEN"], z["WIDTH"]
    return {
        **route_tokens(z, 0.3),
        "x": normal(z["T"], hidden),
        "w_in": normal(z["E"], 2 * width, hidden, scale=hidden**-0.5),
        "w_out": normal(z["E"], hidden, width, scale=width**-0.5),
    }


def truth(
    z: Sizes, x: Tensor, w_in: Tensor, w_out: Tensor, first: Tensor, route: Tensor, share: Tensor
) -> Arguments:
    y = torch.zeros(len(route), z["HIDDEN"])
    for e, (low, high) in enumerate(itertools.pairwise(first.tolist())):
        rows = route[low:high]
        gate, up = (x[rows // z["TOP"]].float() @ w_in[e].float().T).chunk(2, 1)
        y[rows] = share[rows, None] * ((gate * gate.sigmoid() * up) @ w_out[e].float().T)
    return {"y": y}


def peer(
    z: Sizes, x: Tensor, w_in: Tensor, w_out: Tensor, first: Tensor, route: Tensor, share: Tensor
) -> Arguments:
    ends = first[1:].clone()
    gate, up = torch._grouped_mm(x[route // z["TOP"]], w_in.mT, ends).chunk(2, 1)
    y = torch._grouped_mm(F.silu(gate) * up * share[route, None].to(x.dtype), w_out.mT, ends)
    return {"y": torch.empty_like(y).index_copy_(0, route.long(), y)}
