"""Each pipeline, wave scheduler and epilogue: it is right, and its PTX shows what it is."""

import json
import re

import pytest
from harness import EXAMPLES, PIPELINES, WAVES, settings

# Each has ragged edges, and more chunks than a ring has stages.
PROGRAMS = {
    "gemm": ("gemm", {}, {"M": 264, "N": 200, "K": 584}, "tile.i=128 tile.j=64 tile.k=64"),
    "attention": ("prefill", {"H": 2, "G": 1, "D": 64}, {}, "tile.i=128 tile.t=32"),
    "convolution": (
        "conv/conv2d_forward",
        {"C": 32},
        {"N": 3, "H": 7, "W": 12},
        "tile.n=1 tile.y=8 tile.x=16 tile.g=1 tile.r=1 tile.s=1",
    ),
}
every_program = pytest.mark.parametrize("program", PROGRAMS)

VECTOR_LOAD, VECTOR_STORE = r"ld\.global\.cg\.v4", r"st\.shared\.v4"
ASYNC_COPY = r"cp\.async\.cg\.shared"
TENSOR_LOAD, TENSOR_STORE = r"cp\.async\.bulk\.tensor\.\dd\.shared", r"bulk\.tensor\.\dd\.global"
COPIES = {
    "basic": VECTOR_LOAD,
    "prefetch": VECTOR_LOAD,
    "double": VECTOR_LOAD,
    "async": ASYNC_COPY,
    "tma": TENSOR_LOAD,
    "specialized": TENSOR_LOAD,
}


def options_for(dfc, program, schedule, target="sm_90a"):
    example, defines, workload, tiles = PROGRAMS[program]
    schedule = f"{tiles} policy=cyclic warps=8 {schedule}"
    pins = dict(pin.split("=") for pin in schedule.split())
    options = [
        EXAMPLES / f"{example}.yaml",
        *settings("-D", defines),
        *settings("--schedule", pins),
    ]
    options += ["--workload", dfc.write(json.dumps(workload), "workload.json")]
    return [*options, "--target", target] if target else options


class Built:
    def __init__(self, dfc, *request, **options):
        dfc("compile", *options_for(dfc, *request, **options), "-o", "out", "--emit", "ptx")
        (ptx,) = (dfc.folder / "out").glob("*.ptx")
        self.ptx = ptx.read_text()
        self.artifact = json.loads(ptx.with_suffix(".json").read_text())

    def count(self, pattern):
        return len(re.findall(pattern, self.ptx))


def check(dfc, device, program, schedule):
    dfc.check(*options_for(dfc, program, schedule, target=None), device=device)


@every_program
@pytest.mark.parametrize("waves", WAVES)
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pipeline_is_right(dfc, device, program, pipeline, waves):
    check(dfc, device, program, f"pipeline={pipeline} waves={waves}")


@every_program
@pytest.mark.parametrize(
    "schedule",
    [
        "epilogue=direct",
        "epilogue=shared",
        "pipeline=async stages=2 multiply=mma.sync waves=interwave epilogue=shared",
        "pipeline=tma stages=2",
        "pipeline=specialized stages=1",
        "pipeline=specialized copy=cp.async",
    ],
)
def test_a_variation_is_right(dfc, device, program, schedule):
    check(dfc, device, program, schedule)


@pytest.mark.parametrize("waves", WAVES)
@pytest.mark.parametrize("program", ["gemm", "convolution"])
def test_multicast_is_right(dfc, device, program, waves):
    check(dfc, device, program, f"multicast=2 waves={waves}")


LARGE_TILES = {
    "gemm": "tile.j=256",
    "attention": "tile.t=128",
    "convolution": "tile.n=4 tile.k=64",
}


@every_program
def test_trading_registers_is_right(dfc, device, program):
    check(dfc, device, program, f"pipeline=specialized {LARGE_TILES[program]}")


@every_program
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pipeline_copies_in_its_own_way(dfc, program, pipeline):
    built = Built(dfc, program, f"pipeline={pipeline} waves=intrawave")
    assert {copy for copy in COPIES.values() if built.count(copy)} == {COPIES[pipeline]}
    assert bool(built.count(r"mbarrier\.try_wait")) == (pipeline in ("tma", "specialized"))
    threads = int(re.search(r"\.(?:max|req)ntid (\d+)", built.ptx)[1])
    assert (threads > 8 * 32) == (pipeline == "specialized")
    assert not built.count(r"bar\.arrive")


@pytest.mark.parametrize(
    ("pipeline", "loads", "stores", "stages"),
    [("basic", 1, 1, 1), ("prefetch", 2, 1, 1), ("double", 2, 2, 2)],
)
def test_what_runs_ahead_is_in_the_prologue_too(dfc, pipeline, loads, stores, stages):
    built = Built(dfc, "gemm", f"pipeline={pipeline} epilogue=direct")
    vectors = (128 + 64) * 64 * 2 // 16 // (8 * 32)  # of one chunk, for each thread
    assert built.count(VECTOR_LOAD) == loads * vectors
    assert built.count(VECTOR_STORE) == stores * vectors
    assert built.artifact["pipeline"]["stages"] == stages


@pytest.mark.parametrize("stages", [2, 5])
def test_the_async_ring_waits_only_for_its_oldest_stage(dfc, stages):
    built = Built(dfc, "gemm", f"pipeline=async stages={stages}", target="sm_80")
    assert re.findall(r"cp\.async\.wait_group\s+(\d+)", built.ptx) == [str(stages - 2)]


@pytest.mark.parametrize("pipeline", PIPELINES[:-1])
def test_every_pipeline_can_ping_pong(dfc, pipeline):
    built = Built(dfc, "gemm", f"pipeline={pipeline} waves=interwave")
    assert built.count(r"bar\.sync number") and built.count(r"bar\.arrive number")


@every_program
def test_interwave_uses_named_barriers(dfc, program):
    built = Built(dfc, program, "pipeline=specialized waves=interwave")
    assert re.search(r"(?s)bar\.sync number.*?wgmma\.mma_async.*?bar\.arrive number", built.ptx)


@pytest.mark.parametrize(("program", "overlap"), [("gemm", "in flight"), ("attention", "deferred")])
def test_intrawave_works_on_while_its_own_products_run(dfc, program, overlap):
    built = Built(dfc, program, "pipeline=specialized waves=intrawave")
    assert built.count(r"wgmma\.wait_group\.sync\.aligned\s+1")
    assert not built.count(r"bar\.(sync|arrive) number")
    assert built.artifact["pipeline"]["overlap"] == overlap


@every_program
@pytest.mark.parametrize("epilogue", ["direct", "shared"])
def test_the_epilogue_stores_as_pinned(dfc, program, epilogue):
    built = Built(dfc, program, f"epilogue={epilogue}")
    assert (
        bool(built.count(TENSOR_STORE)) == bool(built.count("stmatrix")) == (epilogue == "shared")
    )


def test_without_tma_the_shared_epilogue_makes_whole_vectors(dfc):
    direct, shared = (
        Built(dfc, "gemm", f"pipeline=async epilogue={epilogue}", target="sm_80")
        for epilogue in ("direct", "shared")
    )
    assert not direct.count(r"st\.shared|st\.global\S*\.v4")
    assert shared.count(r"st\.shared") and shared.count(r"st\.global\S*\.v4")


@pytest.mark.parametrize("multicast", [1, 2])
@pytest.mark.parametrize("program", ["gemm", "convolution"])
def test_multicast_pairs_ctas(dfc, program, multicast):
    built = Built(dfc, program, f"multicast={multicast}")
    assert built.artifact["launch"]["cluster"] == multicast
    assert bool(built.count(r"\.multicast::cluster")) == (multicast == 2)
    assert bool(built.count(r"mbarrier\.arrive\.\S*shared::cluster")) == (multicast == 2)


@every_program
def test_producers_give_their_registers_to_large_tiles(dfc, program):
    built = Built(dfc, program, f"pipeline=specialized {LARGE_TILES[program]}")
    kept = dict(re.findall(r"setmaxnreg\.(inc|dec)\S*\s+(\d+)", built.ptx))
    assert int(kept["dec"]) < built.artifact["resources"]["registers"] < int(kept["inc"])
    assert 128 * int(kept["dec"]) + 256 * int(kept["inc"]) <= 1 << 16
    assert not Built(dfc, program, f"pipeline=tma {LARGE_TILES[program]}").count("setmaxnreg")


@pytest.mark.parametrize(
    ("program", "schedule", "target", "reason"),
    [
        ("gemm", "pipeline=tma", "sm_80", "sm_80 has no TMA"),
        ("gemm", "multiply=wgmma", "sm_89", "only sm_90a has it"),
        ("gemm", "multicast=2", "sm_80", "multicast needs TMA"),
        ("gemm", "multicast=2 pipeline=tma", "sm_90a", "the specialized pipeline"),
        ("attention", "multicast=2", "sm_90a", "equal ranges"),
        ("gemm", "pipeline=double stages=3", "sm_90a", "cannot have 3 stages, only 2"),
        ("gemm", "pipeline=async stages=1", "sm_90a", "at least two stages"),
        ("gemm", "pipeline=async copy=tma", "sm_90a", "does not copy by tma"),
        ("gemm", "waves=interwave warps=4 multiply=wgmma", "sm_90a", "needs two groups of warps"),
        ("gemm", "pipeline=async stages=30", "sm_90a", "bytes of shared memory"),
        ("attention", "pipeline=async multiply=fma", "sm_90a", "no contraction runs on tensor"),
        ("gemm", "epilogue=shared multiply=fma", "sm_90a", "no contraction runs on tensor cores"),
        ("attention", "stages=3 multiply=fma", "sm_90a", "no contraction runs on tensor"),
        ("gemm", "pipeline=prefetch copy=direct", "sm_90a", "it can copy no load"),
    ],
)
def test_an_impossible_combination_is_refused(dfc, program, schedule, target, reason):
    options = options_for(dfc, program, schedule, target)
    result = dfc("compile", *options, "-o", "out", "--emit", "thread", status=1)
    assert reason in result.stderr
    assert not list(dfc.folder.glob("out/*"))


def ptx_of(dfc, example, *options):
    dfc("compile", EXAMPLES / f"{example}.yaml", "-o", "out", "--emit", "ptx", *options)
    return (dfc.folder / "out" / f"{example}.ptx").read_text()


@pytest.mark.parametrize(("page", "warps"), [(1, 4), (16, 1)])
def test_many_small_boxes_are_spread_over_several_warps(dfc, device, page, warps):
    assert re.search(TENSOR_LOAD, ptx_of(dfc, "gqa_decode", f"-DPAGE={page}"))
    artifact = json.loads((dfc.folder / "out" / "gqa_decode.json").read_text())
    assert artifact["pipeline"]["producer_warps"] == warps
    call = settings("--arg", {"B": 3, "length": [70, 0, 33]})
    dfc.check(EXAMPLES / "gqa_decode.yaml", f"-DPAGE={page}", *call, device=device)


def test_only_shares_of_a_line_keep_level_and_warm_the_cache(dfc):
    marks = (r"cp\.async\.bulk\.prefetch\.tensor", r"atom\.relaxed\.gpu\.global\.add")
    for policy, present in (("capacity", True), ("cluster_local", False)):
        ptx = ptx_of(dfc, "gqa_decode", "-DHKV=2", f"--schedule=policy={policy}")
        assert [bool(re.search(mark, ptx)) for mark in marks] == [present, present]


@pytest.mark.parametrize(("target", "in_pairs"), [("sm_90a", True), ("sm_80", False)])
def test_neighbouring_sums_are_added_together_where_the_target_can(dfc, target, in_pairs):
    sizes = ["-DHIDDEN=128", "-DWIDTH=64", "--schedule=orient=plain", "--schedule=tile.i=64"]
    ptx = ptx_of(dfc, "moe", *sizes, "--target", target)
    assert bool(re.search(r"red\.\S*add\.v[24]\.f32", ptx)) == in_pairs
    assert bool(re.search(r"red\.\S*add\.f32", ptx)) != in_pairs
