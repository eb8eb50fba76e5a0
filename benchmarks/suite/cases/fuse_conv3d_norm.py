"""A 3-D convolution, hardswish, group normalization and a mean over the volume."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["G"] * z["K"] * (z["D"] - 2) * (z["H"] - 2) * (z["W"] - 2) * z["C"] * 27


def make(z: Sizes) -> Arguments:
    C, K = z["C"], z["G"] * z["K"]
    return {
        "volume": normal(z["N"], C, z["D"], z["H"], z["W"]),
        "weight": normal(K, C, 3, 3, 3, scale=(27 * C) ** -0.5),
        "bias": normal(K),
        "gain": normal(K),
        "shift": normal(K, scale=0.1),
    }


def peer(
    z: Sizes, volume: Tensor, weight: Tensor, bias: Tensor, gain: Tensor, shift: Tensor
) -> Arguments:
    return {
        "out": F.group_norm(F.hardswish(F.conv3d(volume, weight, bias)), z["G"], gain, shift).mean(
            (2, 3, 4)
        )
    }
