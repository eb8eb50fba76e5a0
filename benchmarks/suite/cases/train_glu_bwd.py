"""The backward pass of SwiGLU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    return {
        "dy": torch.randn(z["T"], z["WIDTH"]).bfloat16(),
        "x": torch.randn(z["T"], 2 * z["WIDTH"]).bfloat16(),
    }


def peer(z: Sizes, dy: Tensor, x: Tensor) -> Arguments:
    gate, up = x.chunk(2, 1)
    return {"dx": torch.cat((torch.ops.aten.silu_backward(dy * up, gate), dy * F.silu(gate)), 1)}
