"""A separable Gaussian blur."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 2e-3


def make(z: Sizes) -> Arguments:
    R = z["R"]
    bell = (-2 * (torch.arange(-R, R + 1) / R) ** 2).exp()
    return {"image": torch.randn(z["N"], z["H"], z["W"]), "tap": bell / bell.sum()}


def peer(z: Sizes, image: Tensor, tap: Tensor) -> Arguments:
    N, R = z["N"], z["R"]
    taps = tap.repeat(N, 1)
    across = F.conv2d(image[None], taps.view(N, 1, 1, -1), padding=(0, R), groups=N)
    return {"out": F.conv2d(across, taps.view(N, 1, -1, 1), padding=(R, 0), groups=N)[0]}
