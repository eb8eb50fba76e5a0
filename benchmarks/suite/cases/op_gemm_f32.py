"""A GEMM in full f32 precision."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

RATE = 60e12
TOLERANCE = 2e-5


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["N"] * z["K"]


def make(z: Sizes) -> Arguments:
    return {"a": torch.randn(z["M"], z["K"]), "b": torch.randn(z["K"], z["N"])}


def peer(z: Sizes, a: Tensor, b: Tensor) -> Arguments:
    return {"c": a @ b}
