"""A linear layer, batch normalization as in training, and GELU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["K"] * z["N"]


def make(z: Sizes) -> Arguments:
    M, K, N = z["M"], z["K"], z["N"]
    return {
        "x": torch.rand(M, K).bfloat16(),
        "w": (torch.randn(N, K) * K**-0.5).bfloat16(),
        "gain": torch.randn(N),
        "shift": torch.randn(N),
    }


def peer(z: Sizes, x: Tensor, w: Tensor, gain: Tensor, shift: Tensor) -> Arguments:
    return {"y": F.gelu(F.batch_norm(F.linear(x, w), None, None, gain, shift, training=True))}
