"""ResNet's first convolution: 7 x 7, with a stride of 2, on three channels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["K"] * z["C"] * 49 * ((z["H"] - 1) // 2 + 1) * ((z["W"] - 1) // 2 + 1)


def make(z: Sizes) -> Arguments:
    x, weight = torch.randn(z["N"], z["C"], z["H"], z["W"]), 0.1 * torch.randn(z["K"], z["C"], 7, 7)
    return {"x": x.bfloat16(), "weight": weight.bfloat16()}


def peer(z: Sizes, x: Tensor, weight: Tensor) -> Arguments:
    return {"y": F.conv2d(x, weight, stride=2, padding=3)}
