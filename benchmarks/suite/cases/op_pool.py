"""Max pooling, 3 x 3 with a stride of 2."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 0


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["N"], z["C"], z["H"], z["W"]).bfloat16()}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": F.max_pool2d(x, 3, stride=2, padding=1)}
