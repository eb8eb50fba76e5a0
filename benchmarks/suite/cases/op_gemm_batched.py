"""A batched GEMM whose first operand is transposed."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["B"] * z["M"] * z["N"] * z["K"]


def make(z: Sizes) -> Arguments:
    return {
        "a": torch.randn(z["B"], z["K"], z["M"]).bfloat16(),
        "b": torch.randn(z["B"], z["K"], z["N"]).bfloat16(),
    }


def peer(z: Sizes, a: Tensor, b: Tensor) -> Arguments:
    return {"c": torch.bmm(a.mT, b)}
