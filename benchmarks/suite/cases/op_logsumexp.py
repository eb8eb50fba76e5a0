"""The log-sum-exp of very long rows."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-4


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["ROWS"], z["D"]).bfloat16()}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": torch.logsumexp(2 * x.float(), 1)}
