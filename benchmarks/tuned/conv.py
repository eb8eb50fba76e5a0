"""The convolutions of examples/conv/, beside cuDNN."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned.convolution import PASSES, Convolution
from benchmarks.tuned.programs import CONVOLUTIONS


def by_torch(call: Convolution, arguments: Arguments) -> torch.Tensor:
    """Reads only the shape of the tensor that it computes. All keep their channels last."""
    image, weight, out = (arguments[name].movedim(-1, 1) for name in PASSES[call.kind][0])
    steps = [[n] * len(call.sides) for n in (call.stride, call.padding, call.dilation)]
    settings = (None, *steps, False, [0] * len(call.sides), call.groups)
    if call.kind == "forward":
        result = torch.ops.aten.convolution(image, weight, *settings)
    else:
        wanted = [call.kind == "backward_data", call.kind == "backward_weight", False]
        gradients = torch.ops.aten.convolution_backward(out, image, weight, *settings, wanted)
        result = gradients[wanted.index(True)]
    return torch.movedim(result, 1, -1)


def jobs(call: Convolution) -> Iterator[Job]:
    names, computed = PASSES[call.kind]
    dtype = torch.float16 if call.half else torch.bfloat16
    arguments = {
        name: (unwritten if name == computed else normal)(*shape, dtype=dtype)
        for name, shape in zip(names, call.shapes(), strict=True)
    }
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        wanted = by_torch(call, {name: x.float() for name, x in arguments.items()})
    terms = call.inputs * call.taps ** len(call.sides)
    yield Job(
        " x ".join(map(str, (call.batch, *call.sides))),
        arguments,
        lambda found: relative_error(found[computed], wanted),
        sum(x.nbytes for name, x in arguments.items() if name != computed),
        operations=2 * arguments[names[-1]].numel() * terms,
        peers={"cuDNN": partial(cudnn, call)},
        peers_search=True,
    )


def cudnn(call: Convolution, arguments: Arguments) -> Callable[[], None]:
    computed = PASSES[call.kind][1]
    given = dict(arguments)
    return lambda: arguments.update({computed: by_torch(call, given)})


def jobs_of(name: str) -> Iterator[Job]:
    return jobs(CONVOLUTIONS[name])
