"""Two linear layers and a log-sum-exp of each row."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal

TOLERANCE = 2e-3


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["H"] * (z["K"] + z["N"])


def make(z: Sizes) -> Arguments:
    M, K, H, N = z["M"], z["K"], z["H"], z["N"]
    return {
        "x": normal(M, K),
        "w1": normal(H, K, scale=2 * K**-0.5),
        "b1": normal(H),
        "w2": normal(N, H, scale=3 * H**-0.5),
        "b2": normal(N),
    }


def peer(z: Sizes, x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Arguments:
    return {"y": F.linear(F.linear(x, w1, b1).sigmoid(), w2, b2).float().logsumexp(1)}
