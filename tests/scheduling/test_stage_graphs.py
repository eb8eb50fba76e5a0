"""Stage graphs give right results by either transport, and have what sets them apart."""

import json
import re
from collections import Counter

import example_models
import numpy as np
import pytest
from harness import EXAMPLES, assert_close, settings
from records import records_for, with_records
from schedules import pins, plan_of
from stage_graphs import NO_GRAPHS, OPEN_PROGRAMS, PROGRAMS, over, program
from tensors import Tensor
from traces import Trace

MOE = EXAMPLES / "moe.yaml"
LAYER = EXAMPLES / "graphs/moe_layer.yaml"
SMALL = ["-DHIDDEN=128", "-DWIDTH=128", *pins("tile.i=16 tile.f=64 tile.d=64 warps=4")]
either_transport = pytest.mark.parametrize("transport", ["transport=global", "transport=cluster"])


def emulated(device, *options):
    return options if device == "emu" else ()


def routed(first, rows=None):
    rows = first[-1] if rows is None else rows
    return settings("--arg", {"first": list(first), "ROWS": rows})


def compiled(compiler, source, *options):
    """The artifact and the PTX."""
    compiler.compile(source, "--emit=ptx", "-o", "out", *options)
    name = "moe" if source == MOE else "graph"
    return compiler.artifact(f"out/{name}.json"), (compiler.folder / f"out/{name}.ptx").read_text()


@either_transport
@pytest.mark.parametrize("name", PROGRAMS)
def test_any_program(dfc, device, name, transport):
    """The tiles are small, so that every stage has several pieces."""
    tiles = "" if "product" in name else "tile.f=16 tile.d=16"
    source = dfc.write(PROGRAMS[name])
    schedule = pins(f"policy=stage_graph {transport} {tiles if 'two_tiled' not in name else ''}")
    dfc.check(source, *schedule, *emulated(device, f"--seed={len(name)}"), device=device)


@pytest.mark.parametrize("name", ["sums", "products"])
@pytest.mark.parametrize("sizes", [(0, 9, 9), (5, 0, 9), (5, 9, 0), (1, 1, 1), (67, 229, 131)])
def test_extents_that_only_the_launch_knows(dfc, device, name, sizes):
    source, call = dfc.write(OPEN_PROGRAMS[name]), dict(zip("NFD", sizes, strict=True))
    dfc.check_call(source, call, *pins("policy=stage_graph"), device=device)


@either_transport
@pytest.mark.parametrize("sizes", [(0, 9), (9, 0), (1, 1), (229, 131)])
def test_constant_extents(dfc, device, sizes, transport):
    defines = settings("-D", dict(zip("FD", sizes, strict=True)))
    source = dfc.write(PROGRAMS["two_products"])
    dfc.check(source, *defines, *pins(f"policy=stage_graph {transport}"), device=device)


@pytest.mark.parametrize("name", OPEN_PROGRAMS)
def test_shared_memory_needs_a_constant_size(dfc, device, name):
    source = dfc.write(OPEN_PROGRAMS[name])
    dfc.check(source, *pins("policy=stage_graph"), device=device)
    assert "not a constant" in dfc("plan", source, *pins("transport=cluster"), status=1).stderr


@pytest.mark.parametrize("reason", NO_GRAPHS)
def test_what_is_no_stage_graph_still_runs_and_says_why(dfc, device, reason):
    source = dfc.write(NO_GRAPHS[reason])
    assert reason in dfc("compile", source, "-W", "perf").stderr
    artifact = json.loads((dfc.folder / "graph.json").read_text())
    assert artifact["scheduler"]["no_stage_graph"] == reason
    assert reason in dfc("plan", source, *pins("policy=stage_graph"), status=1).stderr
    dfc.check(source, device=device)


# Experts.

ROUTINGS = {
    "none": [0, 0, 0],
    "one_hot": [0, 0, 70, 70],
    "seventy_experts": [e // 3 + e // 40 * 20 for e in range(71)],
    "falling": [0, 20, 5, 24, 24],
}


@either_transport
@pytest.mark.parametrize("first", ROUTINGS.values(), ids=ROUTINGS)
def test_any_routing(dfc, device, first, transport):
    call = {"first": first, "ROWS": first[-1]}
    dfc.check_call(MOE, call, *SMALL, *pins(transport), device=device)


@either_transport
def test_rows_and_tokens_out_of_range_touch_nothing(dfc, device, transport):
    """They read as zeros and are not stored, so that they add nothing."""
    options = [*SMALL, *pins(transport), "--arg=token[r]=r * 5 % 16 - 2"]
    inputs, found = dfc.run_workload(MOE, *options, *routed([-40, 9, 9, 900], 24), device=device)
    values = {name: x.values.copy() for name, x in inputs.items() if name.islower()}
    inside = (values["token"] >= 0) & (values["token"] < len(values["x"]))
    values |= {"share": values["share"] * inside, "token": values["token"] * inside}
    assert_close(found["y"], example_models.moe(**values | {"first": [0, 9, 9, 24]})["y"], 3e-3)


@pytest.mark.parametrize(
    ("schedule", "machine"),
    [
        ("transport=global sms=1", "--sms=1"),
        ("transport=global sms=1 ctas_per_sm=2", "--seed=4"),
        ("transport=global sms=3 cluster=2", "--seed=5"),
        ("transport=cluster sms=4 cluster=2", "--seed=6"),
    ],
)
def test_slots_are_used_again(dfc, device, schedule, machine):
    options = [
        *SMALL,
        *routed([0, 3, 3, 200, 330]),
        *pins(f"{schedule} tile.f=16 tile.d=16 warps=1"),
    ]
    plan = plan_of(dfc, "", *options, program=MOE)["plan"]
    assert plan["tiles"] >= 1.4 * plan["slots"]
    dfc.check(MOE, *options, *emulated(device, machine), device=device)


@pytest.mark.parametrize("name", ["five_stages", "stores_in_every_stage", "loaded_window"])
def test_many_rounds_on_grids_that_are_not_all_resident(dfc, name):
    """About one seed in three leaves CTAs waiting for an SM."""
    options = ["--arg=N=150", *pins("transport=global tile.i=1 tile.f=16 tile.d=16 sms=2 warps=1")]
    source = dfc.write(PROGRAMS[name])
    plan = plan_of(dfc, "ctas_per_sm=1", *options, program=source)["plan"]
    assert plan["tiles"] > 4 * plan["slots"]
    for seed in range(1, 5):
        dfc.check(source, *options, *pins("ctas_per_sm=1"), f"--seed={seed}", device="emu")


def test_a_stage_overwrites_only_after_the_one_before_has_read(dfc):
    source = dfc.write(PROGRAMS["overwrites_before_its_product"])
    for seed in (2, 3, 5):
        dfc.check(source, *pins("transport=global"), "--sms=8", f"--seed={seed}", device="emu")


def stage_values(artifact, part, key):
    return {stage[part][key] for stage in artifact["stages"]}


PINS = {
    "cluster=1 transport=cluster": lambda a: not a["resources"]["workspace"],
    "cluster=8 transport=cluster": lambda a: a["launch"]["cluster"] == 8,
    "candidate=device.stage_graph.cluster.c4": lambda a: a["launch"]["cluster"] == 4,
    "sms=3": lambda a: a["launch"]["most_sms"] == 3,
    "ctas_per_sm=2": lambda a: a["launch"]["ctas_per_sm"] == 2,
    "pdl=true": lambda a: a["launch"]["dependent_launch"],
    "stages=1": lambda a: stage_values(a, "pipeline", "stages") == {1},
    "warps=2": lambda a: stage_values(a, "schedule", "warps") == {2},
    "warps=8 tile.i=128 waves=interwave": (
        lambda a: stage_values(a, "pipeline", "waves") == {"interwave"}
    ),
    "copy=direct": lambda a: not any(stage["pipeline"]["buffers"] for stage in a["stages"]),
}


@pytest.mark.parametrize("schedule", PINS)
def test_a_pin_is_followed(compiler, device, schedule):
    options = [*SMALL, *pins(schedule)]
    artifact, _ = compiled(compiler, MOE, *options)
    assert artifact["scheduler"]["policy"] == "stage_graph" and PINS[schedule](artifact)
    compiler.check(MOE, *options, *emulated(device, "--sms=8"), device=device)


def test_pins_for_products_pass_over_a_stage_that_has_none(dfc, device):
    schedule = pins("policy=stage_graph stages=3 epilogue=shared multiply=mma.sync")
    for name in ("product_first", "product_last"):
        dfc.check(dfc.write(PROGRAMS[name]), *schedule, device=device)
    for pin in ("stages=3", "multiply=mma.sync", "pipeline=specialized"):
        refusal = dfc("plan", dfc.write(PROGRAMS["no_tensor_cores"]), *pins(pin), status=1)
        assert "is not possible" in refusal.stderr


def test_a_target_without_clusters(dfc):
    dfc.check(MOE, *SMALL, "--target=sm_80", *pins("policy=stage_graph"), device="emu")
    refusal = dfc("plan", MOE, *SMALL, "--target=sm_80", *pins("transport=cluster"), status=1)
    assert "has no clusters" in refusal.stderr


def test_a_row_has_the_same_bits_in_any_batch(dfc, device):
    source = dfc.write(PROGRAMS["two_products"])
    options = pins("policy=stage_graph batch_invariant=true tile.i=16 tile.f=16 tile.d=16 warps=1")
    inputs, batch = dfc.run_workload(source, *options, device=device)
    for name in ("x", "a", "start"):
        inputs[name] = Tensor(inputs[name].type, inputs[name].bits[18:19])
    alone = dfc.run(source, *options, "--arg=N=1", *pins("sms=1"), device=device, inputs=inputs)
    assert (alone["y"].bits == batch["y"].bits[18:19]).all()


def items_of(trace):
    return [event["args"] for event in trace.named("item") if "compute" in event["args"]["lane"]]


@either_transport
def test_an_empty_expert_has_no_piece_and_its_weights_are_not_read(dfc, transport):
    """Only a piece's copies read weights, and each of its chunks has one wait for room."""

    def slices(first):
        trace = Trace(dfc, MOE, *SMALL, *routed(first), *pins(transport))
        return Counter(e["name"] for e in trace.slices if e["name"] in ("item", "wait for room"))

    full = slices([0, 5, 24])
    assert full["item"] == 2 * 3 * 4  # two roles, three tiles, two pieces of two stages
    assert slices([0, 0, 5, 5, 5, 24, 24]) == full
    assert not slices([0, 0, 0])


def test_a_hot_expert_spreads_over_the_sms(dfc):
    options = [*SMALL, *routed([0, 0, 400, 400]), *pins("transport=global ctas_per_sm=1 sms=16")]
    assert all(plan_of(dfc, "", *options, program=MOE)["plan"]["queues"])
    assert len({item["cta"] for item in items_of(Trace(dfc, MOE, *options, "--sms=16"))}) >= 4


def test_what_sets_the_transports_apart(compiler):
    marks = {
        "global": ["ld.acquire.gpu", "atom.acq_rel.gpu"],
        "cluster": ["mapa", "st.shared::cluster", "mbarrier.arrive.release.cluster"],
    }
    for transport, own in marks.items():
        artifact, ptx = compiled(compiler, MOE, *SMALL, *pins(f"transport={transport}"))
        assert [mark for both in marks.values() for mark in both if mark in ptx] == own
        scheduler = artifact["scheduler"]
        assert (scheduler["policy"], scheduler["reduce"]) == ("stage_graph", "none")
        assert scheduler["edges"] == [{"name": "act", "from": 0, "transport": transport}]
        assert scheduler["features"]["stage_axes"] == [{"d": 128, "f": 128}] * 2
        assert [stage["over"] for stage in artifact["stages"]] == ["f", "d"]
        assert bool(artifact["resources"]["workspace"]) == (transport == "global")


def test_the_weights_are_fetched_before_the_wait(compiler):
    """Only weights come by TMA, and no wait for room in the ring lies between the two."""
    _, ptx = compiled(compiler, MOE, *SMALL, *pins("transport=global"))
    steps = re.findall(r"cp\.async\.bulk\.tensor|ld\.acquire|cp\.async\.cg|mbarrier\.try_wait", ptx)
    waits = [at for at, step in enumerate(steps) if step == "ld.acquire"]
    assert ("cp.async.bulk.tensor", "ld.acquire") in [(steps[at - 1], steps[at]) for at in waits]


def test_the_workspace_depends_on_shapes_alone(compiler):
    """The kernel is compiled for one routing, and its workspace has room for all others."""
    artifact, _ = compiled(compiler, MOE, *SMALL, *pins("transport=global"))
    sizes = [(r["bytes"], r["bytes_per_cta"]) for r in artifact["resources"]["workspace"]]
    assert all(isinstance(size, int) for pair in sizes for size in pair)


def test_a_small_call_has_a_small_workspace(compiler):
    artifact, _ = compiled(compiler, compiler.write(OPEN_PROGRAMS["sums"]), *pins("tile.i=4"))
    (size,) = [r["bytes"] for r in artifact["resources"]["workspace"] if r["kind"] == "scratch"]
    assert eval(size, {"N": 7, "F": 1024}) == 2 * 4 * 1024 * 4


def test_a_window_runs_in_pieces(compiler):
    artifact, _ = compiled(
        compiler, compiler.write(PROGRAMS["loaded_window"]), *pins("nests=whole")
    )
    assert [stage["over"] for stage in artifact["stages"]] == ["f", "d"]


def test_the_whole_layer(dfc, device):
    sizes = ["-DHIDDEN=128", "-DWIDTH=64", "--arg=TOKENS=19"]
    inputs, outputs = dfc.run_workload(LAYER, *sizes, device=device)
    values = {
        name: tensor.values for name, tensor in inputs.items() if name.islower() and name != "y"
    }
    choices = example_models.route_top_k(values.pop("logits"))
    rows = example_models.route_sort(choices["expert"], choices["weight"])
    assert_close(
        outputs["y"], example_models.moe(**values, **rows, y=np.zeros((19, 128)))["y"], 3e-3
    )


def test_the_layer_expects_its_rows_to_be_shared_among_the_experts(compiler):
    compiler.compile(LAYER, "-DHIDDEN=128", "-DWIDTH=64", *pins("warps=4"))
    kernel = compiler.artifact("moe_layer.json")["kernels"]["moe_layer_2_moe"]
    features = kernel["scheduler"]["features"]
    assert (features["task_count"], features["length_mean"]) == (32, 8)


# The other commands.


@either_transport
def test_a_range_that_spans_stages_has_a_slice_in_each_piece(dfc, device, transport):
    first = over(
        "f", 'trace_begin("both")', 'with trace("one", payload=i):', "  h[f] = x[i, f]", reshare="h"
    )
    source = dfc.write(program(first + over("d", "y[i, d] = h[d + 1]", 'trace_end("both")')))
    options = pins(f"policy=stage_graph {transport} tile.i=8 tile.f=32 tile.d=32")
    trace = Trace(dfc, source, *options, device=device)
    trace.assert_tracks_nest_and_are_named()
    assert Counter(trace.payloads("one")) == {0: 3, 8: 3, 16: 3}
    assert len(trace.named("both")) == len(trace.named("item")) == 3 * (3 + 2)


def test_explain_and_diff_show_each_stage_and_edge(compiler):
    for transport in ("global", "cluster"):
        compiler.compile(MOE, *SMALL, *pins(f"transport={transport}"), "-o", transport)
        text = compiler("explain", f"{transport}/moe.json", "--html=page.html").stdout
        page = (compiler.folder / "page.html").read_text()
        assert re.search(rf"act +0 +{transport}", text) and "piece 1 of stage 1" in page
        for heading in ("nest 0, in pieces of f", "nest 1, in pieces of d"):
            assert text.count(heading) == page.count(heading) == 2
    changes = compiler("diff", "global/moe.json", "cluster/moe.json", status=(0, 1)).stdout
    assert "edges act transport: global -> cluster" in changes


def test_a_unit_with_several_workloads_and_all_levels(compiler):
    source = compiler.write(PROGRAMS["two_products"])
    workloads = [f"--workload={compiler.write(f'N: {n}', f'{n}.yaml')}" for n in (8, 30000)]
    compiler.compile(source, *workloads, "-o", "two")
    artifact = compiler.artifact("two/graph.json")
    assert all(len(kernel["stages"]) == 2 for kernel in [artifact, *artifact["alternatives"]])
    compiler.compile(
        source,
        compiler.write(PROGRAMS["five_stages"].replace('"graph"', '"five"'), "five.yaml"),
        "--unit=both",
    )
    kernels = compiler.artifact("both.json")["kernels"]
    assert {name: len(kernel["stages"]) for name, kernel in kernels.items()} == {
        "graph": 2,
        "five": 5,
    }
    compiler.compile(source, "--emit=schedule", "--emit=tile", "-o", "levels")
    listings = [
        text
        for name, text in compiler.files("levels").items()
        if name.endswith(("schedule", "tile"))
    ]
    assert len(listings) == 2 and all(b"edge_offset=" in text for text in listings)


def test_tune_records_a_candidate_that_a_compile_then_takes(dfc, mock_gpu):
    """The mock runs no kernel, so only a sum of zeros comes out right."""
    source, zeros = dfc.write(PROGRAMS["no_tensor_cores"]), "--arg=x[i, f]=0"
    report = dfc("tune", source, zeros, "-o", "r.json").stdout
    assert "device.stage_graph.global" in report and "device.stage_graph.cluster.c2" in report
    fastest = re.search(r"the fastest is (\S+)", report)[1].rstrip(";")
    scheduler = plan_of(dfc, "", "--records=r.json", program=source)["scheduler"]
    assert scheduler["selection_reason"] == f"best_known_record:{fastest}"


@pytest.mark.parametrize(
    ("candidate", "status"),
    [
        ("device.stage_graph.cluster.c4", "hit"),
        ("device.stage_graph.global", "hit"),
        ("host.minimax.tree", "miss"),
    ],
)
def test_records(compiler, candidate, status):
    source = compiler.write(PROGRAMS["no_tensor_cores"])
    own = compiled(compiler, source)[0]["scheduler"]
    records = with_records(compiler, records_for(own, candidate=candidate))
    scheduler = compiled(compiler, source, *records)[0]["scheduler"]
    assert scheduler["record"]["status"] == status
    assert scheduler["selected"] == (candidate if status == "hit" else own["selected"])


@either_transport
def test_a_plan_has_each_piece_once_and_replays(dfc, transport):
    written = plan_of(
        dfc,
        f"{transport} tile.i=4 tile.f=16 tile.d=16",
        program=dfc.write(PROGRAMS["no_tensor_cores"]),
    )
    steps = [step for queue in written["plan"]["queues"] for step in queue]
    wanted = [
        (t, s, p)
        for t in range(written["plan"]["tiles"])
        for s, n in enumerate((5, 3))
        for p in range(n)
    ]
    assert sorted((step["tile"], step["stage"], step["piece"]) for step in steps) == wanted
    replayed = dfc("replay", dfc.write(json.dumps(written), "p.json"))
    assert written["plan"]["fingerprint"] in replayed.stdout


WAY = ["inputs", "stage_graph", 0]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["plan", "queues", 0, 0, "piece"], 99, "plan.queues[0][0].piece is 99 in the file"),
        ([*WAY, "tiles"], 2**31 - 1, "the plan differs"),
        ([*WAY, "tiles"], 0, "a stage graph needs tiles"),
        ([*WAY, "slot_bytes"], 2**31 - 1, "the plan differs"),
        ([*WAY, "stages"], [], "a stage graph needs tiles"),
        ([*WAY, "stages", 0, "pieces"], 0, "pieces"),
        ([*WAY, "stages", 0, "pieces"], 2**31 - 1, "the plan differs"),
        ([*WAY, "stages", 1], 7, "a stage"),
        ([*WAY, "obstacle"], "none at all", "no legal plan"),
        (WAY[:2], [], "each of the two"),
        (["inputs", "pins", "policy"], "minimax", "no legal plan"),
        (["inputs", "pins", "cluster"], 99, "no legal plan"),
    ],
)
def test_replay_of_a_damaged_plan(dfc, path, value, message):
    place = written = plan_of(
        dfc, "transport=global", program=dfc.write(PROGRAMS["no_tensor_cores"])
    )
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    assert message in dfc("replay", dfc.write(json.dumps(written), "p.json"), status=1).stderr


@pytest.mark.parametrize(("experts", "rows"), [(32, 32), (32, 256), (128, 1024)])
def test_experts_with_few_rows_stay_a_stage_graph(compiler, experts, rows):
    sizes = {"E": experts, "ROWS": rows, "first[e]": "e * ROWS // E"}
    (compiler.folder / "call.json").write_text(json.dumps(sizes))
    artifact, _ = compiled(compiler, MOE, "--workload=call.json")
    assert artifact["scheduler"]["policy"] == "stage_graph"
