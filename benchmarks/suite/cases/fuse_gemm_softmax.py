"""A linear layer, GELU and a softmax of each row."""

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
    return {"y": F.gelu(F.linear(x, w, bias)).softmax(1)}
