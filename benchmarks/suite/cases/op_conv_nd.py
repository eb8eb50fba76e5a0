"""A dilated 1-D convolution."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["K"] * z["C"] * 7 * z["T"]


def make(z: Sizes) -> Arguments:
    x, weight = torch.randn(z["N"], z["C"], z["T"]), 0.1 * torch.randn(z["K"], z["C"], 7)
    return {"x": x.half(), "weight": weight.half(), "bias": torch.randn(z["K"]).half()}


def peer(z: Sizes, x: Tensor, weight: Tensor, bias: Tensor) -> Arguments:
    return {"y": F.conv1d(x, weight, bias, padding=9, dilation=3)}
