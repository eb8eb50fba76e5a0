"""The argmax of a few long rows."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 0


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["ROWS"], z["V"])}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"index": x.argmax(1)}
