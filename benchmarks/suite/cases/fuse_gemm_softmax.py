"""A linear layer, GELU and a softmax of each row."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.cases.fuse_gemm_chain import make, operations
from benchmarks.suite.parts import Arguments, Sizes

__all__ = ["make", "operations", "peer"]


def peer(z: Sizes, x: Tensor, w: Tensor, bias: Tensor) -> Arguments:
    return {"y": F.gelu(F.linear(x, w, bias)).softmax(1)}
