"""A 3 x 3 convolution of NCHW images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["K"] * z["C"] * 9 * z["H"] * z["W"]


def make(z: Sizes) -> Arguments:
    x, weight = torch.randn(z["N"], z["C"], z["H"], z["W"]), 0.1 * torch.randn(z["K"], z["C"], 3, 3)
    return {"x": x.bfloat16(), "weight": weight.bfloat16()}


def peer(z: Sizes, x: Tensor, weight: Tensor) -> Arguments:
    return {"y": F.conv2d(x, weight, padding=1)}
