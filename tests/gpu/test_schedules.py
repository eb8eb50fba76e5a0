"""The scheduler's choices at full size: in graphs, side by side, and beside another process."""

import functools
import math
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DFC
from schedules import CHOICES, DECODE, pins

from benchmarks import toolchain

torch = pytest.importorskip("torch")

from launching import SKEWED, bits_after, memory_of  # noqa: E402

from benchmarks import measure, timing  # noqa: E402
from benchmarks.call import Call  # noqa: E402
from benchmarks.tuned import attention  # noqa: E402

pytestmark = pytest.mark.gpu


# One of each way to wait.
WAITING = [
    "plan=device",
    "batch_invariant=true",
    "policy=cluster_local cluster=4",
    "plan=host policy=capacity reduce=sliced",
    "policy=minimax reduce=streaming",
    "policy=capacity reduce=tree cluster=4",
    "policy=copacked reduce=second_kernel",
]


@pytest.fixture(scope="module")
def kernel_of(package, tmp_path_factory):

    @functools.cache
    def kernel(name, choice):
        program, flags = attention.VARIANTS[name].program(), pins(choice)
        folder = tmp_path_factory.mktemp(name)
        compiled = toolchain.compile_program(DFC, program, folder, ["--target=native", *flags])
        return package.load(compiled.cubin)

    return kernel


@pytest.fixture(autouse=True)
def own_stream():
    torch.manual_seed(0)
    with torch.cuda.stream(torch.cuda.Stream()):
        yield
    torch.cuda.synchronize()


def bind(kernel_of, name, choice, lengths=SKEWED):
    return Call(
        kernel_of(name, choice), attention.make_arguments(attention.VARIANTS[name], lengths)
    )


def judge(name, call):
    expected = attention.reference(attention.VARIANTS[name], call.arguments)
    assert attention.error(call.arguments, expected) < measure.TOLERANCE


def assert_repeats(calls, first_bits, rounds):
    """Each call runs on a stream of its own, so none has the GPU to itself."""
    streams = [torch.cuda.Stream() for _ in calls]
    results = [[] for _ in calls]
    torch.cuda.synchronize()
    for _ in range(rounds):
        for call, stream, found in zip(calls, streams, results, strict=True):
            with torch.cuda.stream(stream):
                found.append(bits_after(call))
    torch.cuda.synchronize()
    for found, wanted in zip(results, first_bits, strict=True):
        assert bool((torch.stack(found) == wanted).all())


@pytest.mark.parametrize(
    ("name", "choice"),
    [("gqa", choice) for choice in CHOICES] + [("mla-bf16", choice) for choice in WAITING[1:]],
)
def test_a_choice_is_right_and_repeats_its_bits_on_a_crowded_gpu(kernel_of, name, choice):
    calls = [bind(kernel_of, name, choice, lengths) for lengths in (SKEWED, SKEWED[::-1] * 10)]
    first_bits = [bits_after(call) for call in calls]
    for call in calls:
        judge(name, call)
    assert_repeats(calls, first_bits, 10)


@pytest.mark.parametrize("choice", WAITING[3:])
def test_a_plan_is_replaced_between_replays_of_a_graph(kernel_of, choice):
    call = bind(kernel_of, "gqa", choice, [5000] * 6)
    call.launch()
    graph = timing.capture([call.launch] * 2)
    for lengths in ([5000, 1, 0, 77, 2048, 4999], [0] * 6, [9, 5000, 5000, 3, 0, 100]):
        call.arguments["length"].copy_(torch.tensor(lengths))
        for prepare in (lambda: None, memory_of(call.plan).zero_, call.replan):
            prepare()
            call.arguments["out"].fill_(math.nan)
            graph.replay()
            judge("gqa", call)


@pytest.mark.parametrize("choice", ["batch_invariant=true", "batch_invariant=true reduce=tree"])
def test_a_sequence_has_the_same_bits_alone_and_in_a_batch(kernel_of, choice):
    batch = bind(kernel_of, "gqa", choice)
    together = bits_after(batch)
    for row in (0, 9, 11):
        own = {
            n: batch.arguments[n][row : row + 1].clone() for n in ("q", "table", "length", "out")
        }
        assert torch.equal(bits_after(Call(batch.kernel, batch.arguments | own))[0], together[row])


def test_two_processes_share_the_gpu(kernel_of, tmp_path):
    """The other one checks and times every merge, for as long as this one launches."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(functools.partial(kernel_of, "gqa"), WAITING))
    calls = [bind(kernel_of, "gqa", choice) for choice in WAITING]
    first_bits = [bits_after(call) for call in calls]
    command = [DFC, "tune", DECODE, *pins("plan=host policy=capacity"), f"--cache-dir={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        while other.poll() is None:
            assert_repeats(calls, first_bits, 5)
        assert other.returncode == 0 and "the fastest is" in other.stdout.read()
