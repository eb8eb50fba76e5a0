"""The backward pass of layer normalization."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    rows, D = z["ROWS"], z["D"]
    x = (torch.randn(rows, D) + 0.5).bfloat16()
    var, mean = torch.var_mean(x.float(), 1, correction=0)
    return {
        "dy": torch.randn(rows, D).bfloat16(),
        "x": x,
        "gain": torch.randn(D).bfloat16(),
        "mean": mean,
        "inverse": (var + 1e-5).rsqrt(),
        "dgain": torch.randn(D),
        "dbias": torch.randn(D),
    }


def peer(
    z: Sizes,
    dy: Tensor,
    x: Tensor,
    gain: Tensor,
    mean: Tensor,
    inverse: Tensor,
    dgain: Tensor,
    dbias: Tensor,
) -> Arguments:
    # The operator looks only at the type and shape of the bias, so the gain stands in for it.
    dx, dg, db = torch.ops.aten.native_layer_norm_backward(
        dy, x, [z["D"]], mean[:, None], inverse[:, None], gain, gain, [True, True, True]
    )
    return {"dx": dx, "dgain": dgain.add_(dg), "dbias": dbias.add_(db)}
