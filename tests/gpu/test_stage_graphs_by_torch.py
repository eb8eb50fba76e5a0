"""The experts of the benchmarks on a real GPU, against f32 PyTorch."""

import pytest
from harness import DFC

from benchmarks import toolchain
from benchmarks.tuned.programs import EXPERT_LAYERS, ROUTED

torch = pytest.importorskip("torch")

from benchmarks import measure  # noqa: E402
from benchmarks.call import Call  # noqa: E402
from benchmarks.tuned import experts  # noqa: E402

pytestmark = pytest.mark.gpu

LAYERS = {name: EXPERT_LAYERS[name] for name in ("moe-128", "moe-1024", "moe-wide", "fp8-128")}


@pytest.mark.parametrize("transport", ["global", "cluster"])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_one_kernel_and_one_workspace_serve_every_routing(package, tmp_path, layer, transport):
    flags = ["--target", "native", "--schedule", f"transport={transport}"]
    if transport == "cluster" and torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs clusters")
    compiled = toolchain.compile_program(DFC, layer.program(), tmp_path, flags)
    kernel, workspace = package.load(compiled.cubin), package.Workspace()
    torch.manual_seed(0)
    for routing in ("even", "one", "half", "random"):
        (job,) = experts.expert_jobs(layer, routing)
        call = Call(kernel, job.arguments, workspace)
        for _ in range(3):
            job.arguments["x"].neg_()
            call.launch()  # leaves other values in every slot
            job.arguments["x"].neg_()
            job.arguments["y"].zero_()
            call.launch()
            assert job.error(job.arguments) < measure.TOLERANCE, routing


@pytest.mark.parametrize("name", ["top-k-128", "sort-128", "layer-128"])
def test_the_layer_and_its_routing(package, tmp_path, name):
    program = ROUTED[name].program()
    compiled = toolchain.compile_program(DFC, program, tmp_path, ["--target", "native"])
    torch.manual_seed(0)
    (job,) = experts.jobs_of(name)
    call = Call(package.load(compiled.cubin), job.arguments)
    for _ in range(2):
        call.launch()
        assert job.error(job.arguments) < measure.TOLERANCE
