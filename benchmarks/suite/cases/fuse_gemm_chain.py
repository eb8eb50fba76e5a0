"""A linear layer and a chain of elementwise functions."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["K"] * z["N"]


def make(z: Sizes) -> Arguments:
    return {
        "x": normal(z["M"], z["K"]),
        "w": normal(z["N"], z["K"], scale=z["K"] ** -0.5),
        "bias": normal(z["N"]),
    }


def peer(z: Sizes, x: Tensor, w: Tensor, bias: Tensor) -> Arguments:
    return {"y": (F.silu(F.linear(x, w, bias)) / 2).clamp(-1, 1).tanh()}
