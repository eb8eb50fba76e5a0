"""A GEMM whose rows are not aligned."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["N"] * z["K"]


def make(z: Sizes) -> Arguments:
    return {
        "a": torch.randn(z["M"], z["K"]).bfloat16(),
        "b": torch.randn(z["K"], z["N"]).bfloat16(),
    }


def peer(z: Sizes, a: Tensor, b: Tensor) -> Arguments:
    return {"c": a @ b}
