"""Batch normalization of NCHW images, as in training."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    return {
        "x": (torch.randn(z["N"], z["C"], z["H"], z["W"]) + 0.5).half(),
        "gain": torch.randn(z["C"]),
        "bias": torch.randn(z["C"]),
    }


def peer(z: Sizes, x: Tensor, gain: Tensor, bias: Tensor) -> Arguments:
    return {"y": F.batch_norm(x, None, None, gain, bias, training=True, eps=1e-5)}
