"""The gradient of a strided convolution's input, through a ReLU."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["C"] * z["K"] * ((z["H"] + 1) // 2) * ((z["W"] + 1) // 2) * 9


def make(z: Sizes) -> Arguments:
    N, C, K, H, W = (z[name] for name in "NCKHW")
    return {
        "dout": torch.randn(N, K, (H + 1) // 2, (W + 1) // 2).bfloat16(),
        "weight": (torch.randn(K, C, 3, 3) * K**-0.5).bfloat16(),
        "image": torch.randn(N, C, H, W).relu().bfloat16(),
    }


def peer(z: Sizes, dout: Tensor, weight: Tensor, image: Tensor) -> Arguments:
    total = torch.ops.aten.convolution_backward(
        dout, image, weight, None, [2, 2], [1, 1], [1, 1], False, [0, 0], 1, [True, False, False]
    )[0]
    return {"dimage": torch.ops.aten.threshold_backward(total, image, 0)}
