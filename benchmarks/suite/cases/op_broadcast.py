"""A scale and a shift for each channel of NCHW images, and a leaky ReLU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    return {
        "x": torch.randn(z["N"], z["C"], z["H"], z["W"]).half(),
        "scale": torch.randn(z["C"]).half(),
        "shift": torch.randn(z["C"]).half(),
    }


def peer(z: Sizes, x: Tensor, scale: Tensor, shift: Tensor) -> Arguments:
    return {"y": F.leaky_relu(torch.addcmul(shift[:, None, None], x, scale[:, None, None]), 0.01)}
