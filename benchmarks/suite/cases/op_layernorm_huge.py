"""Layer normalization of whole images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    shape = z["C"], z["H"], z["W"]
    return {
        "x": (torch.randn(z["N"], *shape) + 0.5).bfloat16(),
        "gain": torch.randn(shape).bfloat16(),
        "bias": torch.randn(shape).bfloat16(),
    }


def peer(z: Sizes, x: Tensor, gain: Tensor, bias: Tensor) -> Arguments:
    return {"y": F.layer_norm(x, x.shape[1:], gain, bias, 1e-5)}
