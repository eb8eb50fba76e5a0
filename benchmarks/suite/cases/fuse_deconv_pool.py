"""A transposed convolution, max pooling, hardtanh and a mean over the image."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["C"] * z["K"] * z["H"] * z["W"] * 16


def make(z: Sizes) -> Arguments:
    C, K = z["C"], z["K"]
    return {
        "image": normal(z["N"], C, z["H"], z["W"]),
        "weight": normal(C, K, 4, 4, scale=(16 * C) ** -0.5),
        "bias": normal(K, scale=0.5),
    }


def peer(z: Sizes, image: Tensor, weight: Tensor, bias: Tensor) -> Arguments:
    up = F.conv_transpose2d(image, weight, bias, stride=2, padding=1)
    return {"out": F.hardtanh(F.max_pool2d(up, 2)).mean((2, 3))}
