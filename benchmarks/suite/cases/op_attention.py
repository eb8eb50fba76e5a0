"""Dense attention, without a mask."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 4 * z["B"] * z["H"] * z["T"] ** 2 * z["D"]


def make(z: Sizes) -> Arguments:
    return {name: torch.randn(z["B"], z["H"], z["T"], z["D"]).bfloat16() for name in "qkv"}


def peer(z: Sizes, q: Tensor, k: Tensor, v: Tensor) -> Arguments:
    return {"out": F.scaled_dot_product_attention(q, k, v)}
