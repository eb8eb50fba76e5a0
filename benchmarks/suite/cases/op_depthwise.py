"""A depthwise 5 x 5 convolution with a stride of 2."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    x = torch.randn(z["N"], z["C"], z["H"], z["W"])
    return {
        "x": x.half(),
        "weight": torch.randn(z["C"], 1, 5, 5).half(),
        "bias": torch.randn(z["C"]).half(),
    }


def peer(z: Sizes, x: Tensor, weight: Tensor, bias: Tensor) -> Arguments:
    return {"y": F.conv2d(x, weight, bias, stride=2, padding=2, groups=z["C"])}
