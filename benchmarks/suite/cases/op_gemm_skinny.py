"""A linear layer on a few rows."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["N"] * z["K"]


def make(z: Sizes) -> Arguments:
    return {
        "x": torch.randn(z["M"], z["K"]).bfloat16(),
        "w": torch.randn(z["N"], z["K"]).bfloat16(),
    }


def peer(z: Sizes, x: Tensor, w: Tensor) -> Arguments:
    return {"y": F.linear(x, w)}
