"""The backward pass of attention."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

COMPILE = False


def operations(z: Sizes) -> int:
    return 10 * z["B"] * z["H"] * z["S"] ** 2 * z["D"]


def by_head(*tensors: Tensor) -> list[Tensor]:
    return [t.transpose(1, 2) for t in tensors]


def make(z: Sizes) -> Arguments:
    q, k, v, dout = (torch.randn(z["B"], z["S"], z["H"], z["D"]).half() for _ in range(4))
    qh, kh, vh = by_head(q.float(), k.float(), v.float())
    s = qh @ kh.mT * z["D"] ** -0.5
    out = (s.softmax(-1) @ vh).transpose(1, 2).contiguous().half()
    return {
        "q": q,
        "k": k,
        "v": v,
        "out": out,
        "dout": dout,
        "lse": s.logsumexp(-1),
        "dq": torch.zeros(q.shape),
    }


def peer(
    z: Sizes, q: Tensor, k: Tensor, v: Tensor, out: Tensor, dout: Tensor, lse: Tensor, dq: Tensor
) -> Arguments:
    saved = by_head(dout, q, k, v, out)
    if q.is_cuda:
        unused = torch.empty((), dtype=torch.int64, device=q.device)  # dropout's seed and offset
        grads = torch.ops.aten._scaled_dot_product_cudnn_attention_backward(
            *saved, lse[..., None], unused, unused, None, None, None, z["S"], z["S"], 0.0, False
        )
    else:
        grads = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(
            *saved, lse, 0.0, False
        )
    more, dk, dv = by_head(*grads)
    return {"dq": dq.add_(more), "dk": dk, "dv": dv}


def truth(
    z: Sizes, q: Tensor, k: Tensor, v: Tensor, out: Tensor, dout: Tensor, lse: Tensor, dq: Tensor
) -> Arguments:
    q, k, v, out, dout = by_head(*(t.float() for t in (q, k, v, out, dout)))
    scale = z["D"] ** -0.5
    p = (q @ k.mT * scale - lse[..., None]).exp_()
    ds = (dout @ v.mT).sub_((dout * out).sum(-1, keepdim=True)).mul_(p).mul_(scale)
    more, dk, dv = by_head(ds @ k, ds.mT @ q, p.mT @ dout)
    return {"dq": dq + more, "dk": dk, "dv": dv}
