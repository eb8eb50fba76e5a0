"""A linear layer, a residual and layer normalization."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal

half = partial(normal, dtype=torch.float16)


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["K"] * z["N"]


def make(z: Sizes) -> Arguments:
    M, K, N = z["M"], z["K"], z["N"]
    return {
        "x": half(M, K),
        "w": half(N, K, scale=K**-0.5),
        "bias": half(N),
        "skip": half(M, N),
        "gain": half(N),
        "shift": half(N),
    }


def peer(
    z: Sizes, x: Tensor, w: Tensor, bias: Tensor, skip: Tensor, gain: Tensor, shift: Tensor
) -> Arguments:
    return {"y": F.layer_norm(F.linear(x, w, bias) + skip, (z["N"],), gain, shift)}
