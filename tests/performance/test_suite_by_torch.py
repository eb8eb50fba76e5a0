"""Each case's PyTorch computes what its program does. PyTorch for the CPU is enough."""

import pytest

from benchmarks.suite import programs
from benchmarks.suite.sizes import SHAPES

torch = pytest.importorskip("torch")

from safetensors.torch import load_file, save_file  # noqa: E402

from benchmarks import measure  # noqa: E402
from benchmarks.suite import jobs  # noqa: E402


@pytest.mark.parametrize("name", SHAPES)
def test_the_truth_agrees_with_the_reference_and_the_peer(dfc, name):
    case, z = jobs.load(name), SHAPES[name].small
    torch.manual_seed(0)
    inputs = case.make(z)
    tensors = measure.tensors_of(inputs)
    save_file({key: x.contiguous() for key, x in tensors.items()}, dfc.folder / "in.safetensors")
    files = ["--inputs=in.safetensors", "--outputs=out.safetensors"]
    scalars = [f"--arg={key}={inputs[key]}" for key in inputs.keys() - tensors.keys()]
    dfc("run", programs.source(name), *programs.small_options(name), *files, *scalars)
    wanted = jobs.truth(case, z, inputs)
    assert jobs.error(wanted, load_file(dfc.folder / "out.safetensors")) <= jobs.tolerance(case)
    if hasattr(case, "peer") and hasattr(case, "truth"):
        assert jobs.error(wanted, case.peer(z, **inputs)) < 0.1
