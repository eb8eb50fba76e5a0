"""The programs of examples/conv/ on a real GPU, against f32 PyTorch, with many tiles to an SM."""

from dataclasses import replace

import pytest
from convolutions import CALLS
from harness import DFC

from benchmarks import toolchain

torch = pytest.importorskip("torch")

from benchmarks import measure  # noqa: E402
from benchmarks.call import Call  # noqa: E402
from benchmarks.tuned import conv  # noqa: E402

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_convolution_agrees_with_pytorch(package, tmp_path, call):
    call = replace(call, batch=9, sides=tuple(5 * side + 2 for side in call.sides))
    compiled = toolchain.compile_program(DFC, call.program(), tmp_path, ["--target", "native"])
    torch.manual_seed(0)
    (job,) = conv.jobs(call)
    Call(package.load(compiled.cubin), job.arguments).launch()
    assert job.error(job.arguments) < measure.TOLERANCE
