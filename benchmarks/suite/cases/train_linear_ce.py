"""A linear layer, capped logits, cross-entropy and the logits' gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return 2 * z["T"] * z["D"] * z["V"]


def make(z: Sizes) -> Arguments:
    T, D, V = z["T"], z["D"], z["V"]
    return {
        "x": torch.randn(T, D).bfloat16(),
        "w": (torch.randn(V, D) * 4 * D**-0.5).bfloat16(),
        "label": torch.randint(V, (T,)),
    }


def peer(z: Sizes, x: Tensor, w: Tensor, label: Tensor) -> Arguments:
    squashed = (F.linear(x, w).float() / 30).tanh()
    logp = (30 * squashed).log_softmax(1)
    hit = torch.arange(z["V"], device=x.device) == label[:, None]
    dlogits = (logp.exp() - hit.float()) * (1 - squashed * squashed) / z["T"]
    return {"loss": F.nll_loss(logp, label, reduction="none"), "dlogits": dlogits.to(x.dtype)}
