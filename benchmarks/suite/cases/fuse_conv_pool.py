"""A convolution, a ReLU and max pooling."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["K"] * z["H"] * z["W"] * z["C"] * 9


def make(z: Sizes) -> Arguments:
    C, K = z["C"], z["K"]
    return {
        "image": normal(z["N"], C, z["H"], z["W"]),
        "weight": normal(K, C, 3, 3, scale=(9 * C) ** -0.5),
        "bias": normal(K),
    }


def peer(z: Sizes, image: Tensor, weight: Tensor, bias: Tensor) -> Arguments:
    return {"out": F.max_pool2d(F.conv2d(image, weight, bias, padding=1).relu(), 2)}
