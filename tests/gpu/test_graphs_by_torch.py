"""Graphs of kernels through libdfcrt on a real GPU, against PyTorch."""

import re
from pathlib import Path

import pytest
from calling import run_c_program
from graphs import GRAPHS, MODELS, variation

torch = pytest.importorskip("torch")

from benchmarks import measure, timing  # noqa: E402
from benchmarks.call import Call  # noqa: E402
from benchmarks.tuned import decode_step  # noqa: E402

pytestmark = pytest.mark.gpu


@pytest.fixture
def load(dfc, package):
    """The test works on a stream that can be captured."""

    def compile_and_load(path):
        dfc("compile", path, "--target", "native", "-o", ".")
        return package.load(dfc.folder / f"{path.stem}.cubin")

    with torch.cuda.stream(torch.cuda.Stream()):
        yield compile_and_load
        torch.cuda.synchronize()


def whole_numbers(*shape):
    """Their sums are exact."""
    return torch.randint(-100, 100, shape, device="cuda").float()


def test_the_decode_step_launched_and_replayed(load):
    graph = load(decode_step.SOURCE)
    for lengths in ([2040, 37, 1, 512, 1300, 777, 96, 1999], [4000], [17, 300] * 20):
        call = Call(graph, decode_step.make_arguments(lengths))
        call.launch()
        captured = timing.capture([call.launch])
        for run in (call.launch, captured.replay):
            call.arguments["hidden"].normal_()
            wanted = decode_step.reference(call.arguments)
            run()
            assert decode_step.error(call.arguments, wanted) < measure.TOLERANCE
        torch.cuda.synchronize()


@pytest.mark.parametrize("how", ["with the host", "on the GPU", "captured"])
def test_two_streams_are_right_on_1000_runs(dfc, load, how):
    """Each run has new inputs, and the test waits for none of them."""
    edits = [] if how == "with the host" else [("on: host", "on: gpu0.third")]
    graph = load(variation(dfc, "relay", *edits))
    x, y, total = (whole_numbers(100_003) for _ in range(3))
    call = Call(graph, {"x": x, "y": y, "total": total})
    call.launch()
    run = timing.capture([call.launch]).replay if how == "captured" else call.launch
    wrong = torch.zeros((), dtype=torch.int64, device="cuda")
    for _ in range(1000):
        x.copy_(whole_numbers(len(x)))
        wanted = MODELS["relay"](x, total)
        run()
        wrong += (y != wanted["y"]).sum() + (total != wanted["total"]).sum()
    assert int(wrong) == 0


def test_a_binding_replays_its_launches(dfc, gpu_libraries):
    dfc("compile", GRAPHS / "bound.yaml", "--target", "native", "-o", ".")
    result = run_c_program(Path(__file__).with_name("replay_binding.c"), dfc.folder, *gpu_libraries)
    assert result.stdout.split() == ["same"] * 12, result.stderr


def test_collectives_with_one_rank(dfc, gpu_libraries):
    nccl = re.search(r"/\S*/libnccl\.so\S*", Path("/proc/self/maps").read_text())
    if not nccl:
        pytest.skip("needs the NCCL that PyTorch loads")
    (dfc.folder / "nccl").symlink_to(nccl[0])
    dfc("compile", GRAPHS / "one_rank.yaml", "--target", "native", "-o", ".")
    result = run_c_program(Path(__file__).with_name("one_rank.c"), dfc.folder, *gpu_libraries)
    assert result.returncode == 0, result.stderr
    refusal, *lines = (line for line in result.stdout.splitlines() if "NCCL version" not in line)
    assert re.search(r"node 1 \(all_reduce\).*no communicator", refusal)
    before, after = (torch.tensor([float(word) for word in line.split()]) for line in lines)
    assert not before.any()
    assert torch.equal(after, MODELS["one_rank"](torch.arange(5000.0))["y"])
