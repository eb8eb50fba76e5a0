"""A transposed convolution with a stride of 2."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["C"] * z["K"] * 16 * z["H"] * z["W"]


def make(z: Sizes) -> Arguments:
    return {
        "x": torch.randn(z["N"], z["C"], z["H"], z["W"]).bfloat16(),
        "weight": (0.1 * torch.randn(z["C"], z["K"], 4, 4)).bfloat16(),
    }


def peer(z: Sizes, x: Tensor, weight: Tensor) -> Arguments:
    return {"y": F.conv_transpose2d(x, weight, stride=2, padding=1)}
