"""Decode attention through libdfcrt on a real GPU, against f32 PyTorch."""

import functools
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DFC

from benchmarks import toolchain

torch = pytest.importorskip("torch")

from launching import SKEWED, bits_after, memory_of  # noqa: E402

from benchmarks import measure, timing  # noqa: E402
from benchmarks.call import Call  # noqa: E402
from benchmarks.tuned import attention  # noqa: E402

pytestmark = pytest.mark.gpu


VARIANTS = attention.VARIANTS | {
    "gqa-d80-7-heads": attention.Variant(key_size=80, heads=56),
    "mla-16-heads": attention.Variant(latent=True, key_size=576, heads=16),
}


class Decoder:
    def __init__(self, variant, package, folder, *flags):
        self.variant = variant
        program = variant.program()
        compiled = toolchain.compile_program(DFC, program, folder, ["--target", "native", *flags])
        self.kernel = package.load(compiled.cubin)

    def bind(self, lengths, **options):
        return Call(self.kernel, attention.make_arguments(self.variant, lengths, **options))

    def judge(self, call):
        expected = attention.reference(self.variant, call.arguments)
        assert attention.error(call.arguments, expected) < measure.TOLERANCE

    def check(self, call):
        result = bits_after(call)
        self.judge(call)
        return result


@pytest.fixture(scope="module")
def decoder_named(package, tmp_path_factory):
    return functools.cache(
        lambda name: Decoder(VARIANTS[name], package, tmp_path_factory.mktemp(name))
    )


@pytest.fixture(params=["gqa", "mla-f16"])
def decoder(request, decoder_named):
    return decoder_named(request.param)


@pytest.fixture(autouse=True)
def own_stream():
    torch.manual_seed(0)
    with torch.cuda.stream(torch.cuda.Stream()):
        yield
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


@pytest.mark.parametrize("name", VARIANTS)
def test_every_sequence_is_right(decoder_named, name):
    decoder = decoder_named(name)
    call = decoder.bind(SKEWED)
    decoder.check(call)
    call.arguments["q"].mul_(16)  # sharp scores, which a soft cap changes
    decoder.check(call)


@pytest.mark.parametrize("lengths", [[0], [1], [0, 0, 0], [1, 0, 1]], ids=str)
def test_lengths_0_and_1(decoder, lengths):
    decoder.check(decoder.bind(lengths))


def test_an_empty_batch_and_an_empty_cache(decoder):
    decoder.bind([]).launch()
    decoder.check(decoder.bind([0, 0], spare_pages=0))


def test_the_same_bits_on_100_launches(decoder):
    call = decoder.bind(SKEWED)
    first = decoder.check(call)
    results = torch.stack([bits_after(call) for _ in range(100)])
    assert bool((results == first).all())


def test_unused_slots_and_table_entries_change_no_bit(decoder):
    call = decoder.bind(SKEWED)
    clean = decoder.check(call)
    table, page = call.arguments["table"], decoder.variant.page
    for name in decoder.variant.cache_names:
        call.arguments[name][0] = math.nan
        for b, length in enumerate(SKEWED):
            if length % page:
                call.arguments[name][int(table[b, length // page]), length % page :] = math.nan
    table[table == 0] = -1
    assert torch.equal(bits_after(call), clean)


def test_a_page_number_outside_the_cache_reads_as_zeros(decoder):
    call = decoder.bind([300, 500])
    table = call.arguments["table"]
    for name in decoder.variant.cache_names:
        call.arguments[name][0] = 0
    table[0, 1], table[1, 2] = 2**31 - 1, -7
    call.launch()
    table[0, 1] = table[1, 2] = 0
    decoder.judge(call)


def test_pages_beyond_element_2_to_the_31(decoder):
    variant = decoder.variant
    page_elements = variant.page * variant.cache_heads * variant.key_size
    decoder.check(decoder.bind(SKEWED, spare_pages=2**31 // page_elements + 1))


def test_65536_sequences(decoder):
    arguments = attention.make_arguments(decoder.variant, list(range(0, 128, 2)))
    expected = attention.reference(decoder.variant, arguments)
    for name in arguments.keys() - {"scale", *decoder.variant.cache_names}:
        arguments[name] = torch.cat([arguments[name]] * 1024)
    Call(decoder.kernel, arguments).launch()
    expected = tuple(torch.cat([part] * 1024) for part in expected)
    assert attention.error(arguments, expected) < measure.TOLERANCE


def test_a_million_positions(decoder):
    decoder.check(decoder.bind([3, 1_000_003]))


def test_lengths_change_between_replays_of_a_graph(decoder):
    call = decoder.bind([5000] * 6)
    call.launch()
    graph = timing.capture([call.launch] * 2)
    for lengths in ([5000, 1, 0, 77, 2048, 4999], [0] * 6, [9, 5000, 5000, 3, 0, 100]):
        call.arguments["length"].copy_(torch.tensor(lengths))
        call.arguments["out"].fill_(math.nan)
        graph.replay()
        decoder.judge(call)


def test_two_threads_on_two_streams(decoder):
    calls = [decoder.bind(SKEWED), decoder.bind(SKEWED[::-1] * 2)]
    alone = [decoder.check(call) for call in calls]
    streams = [torch.cuda.Stream() for _ in calls]
    torch.cuda.synchronize()

    def repeat(call, stream):
        with torch.cuda.stream(stream):
            call.launch()  # before this thread has any context
            return torch.stack([bits_after(call) for _ in range(50)]).cpu()

    with ThreadPoolExecutor(2) as pool:
        for results, wanted in zip(pool.map(repeat, calls, streams), alone, strict=True):
            assert bool((results == wanted.cpu()).all())


def test_a_dirty_workspace_is_reset_by_one_call(decoder, package):
    call = decoder.bind(SKEWED)
    clean = decoder.check(call)
    memory, stream = memory_of(call.workspace).fill_(0xFF), torch.cuda.current_stream().cuda_stream
    package._native.reset(call.kernel._handle, 0, stream, memory.data_ptr(), memory.nbytes)
    assert torch.equal(bits_after(call), clean)


def test_one_workspace_serves_smaller_batches(decoder):
    large, small = decoder.bind(SKEWED * 4), decoder.bind([7000, 3])
    small.workspace = large.workspace
    for call in (large, small, large, small):
        decoder.check(call)


def test_a_strided_cache_is_refused_by_name(decoder, package):
    arguments = attention.make_arguments(decoder.variant, [200], spare_pages=8)
    names = decoder.variant.cache_names
    with pytest.raises(package.Error, match=f"'{names[0]}' has strides"):
        Call(decoder.kernel, arguments | {name: arguments[name][::2] for name in names}).launch()


def test_a_traced_kernel_gives_the_same_bits_and_items_that_cover_the_batch(
    decoder, package, tmp_path
):
    traced = Decoder(decoder.variant, package, tmp_path, "--trace")
    plain = decoder.bind(SKEWED)
    call = Call(traced.kernel, plain.arguments)
    assert torch.equal(bits_after(call), bits_after(plain))
    slots = call.launch()[-1]
    memory_of(slots).zero_()
    timing.capture([call.launch]).replay()  # records into the same slots
    events = json.loads(slots.chrome_trace)["traceEvents"]
    items = [event["args"] for event in events if event["name"] == "item"]
    covered = sum(item["to"] - item["from"] for item in items if item["lane"] == "compute warps")
    assert covered > 0
    assert covered % sum(SKEWED) == 0  # a sequence may have several task tiles
