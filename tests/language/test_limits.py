"""Programs past a limit are refused, and those within the limits run. benchmarks.host.scaling
measures how quickly."""

import re
import resource

import pytest
import stage_graphs
from harness import edited
from schedules import pins

from benchmarks.host.large_programs import PAST_LIMITS, chain, lines, program, ragged, summed, wide


@pytest.mark.parametrize("refusal", PAST_LIMITS)
def test_a_program_past_a_limit_is_refused_briefly(dfc, refusal):
    errors = dfc("run", dfc.write(PAST_LIMITS[refusal]()), "--device=ref", status=1).stderr
    assert refusal in errors
    assert len(errors) < 50_000


def results(dfc, text, *options):
    return dfc.run(dfc.write(text), *options)["y"].values.tolist()


def test_nearly_the_most_statements_run(dfc):
    assert results(dfc, wide(19_000), "--arg=x=-1") == pytest.approx([sum(range(19_000))] * 4)


@pytest.mark.parametrize(
    ("step", "statements"),
    [
        ("v{before} * x[i]", 4090),
        ("where(x[i] > 0, v{before}, {n})", 4090),
        ("x[i32(v{before})]", 1360),
        ("max(d: v{before} - d)", 2040),
    ],
    ids=["products", "choices", "loads", "reductions"],
)
def test_the_deepest_chains_fit_on_the_stack(dfc, step, statements):
    assert results(dfc, chain(statements, step), "--arg=x=1") == [1] * 4

    def shrink_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 26))

    dfc("plan", "program.yaml", preexec_fn=shrink_stack)


def test_a_chain_of_deep_workload_entries_fits_on_the_stack(dfc):
    text = program(
        "y[i] = s0",
        inputs=lines("  s{before}: f32", 200),
        workload="  N: 1\n  s199: 0\n" + lines("  s{before}: s{n}" + " + 1" * 900, 199),
    )
    assert results(dfc, text) == [199 * 900]


@pytest.mark.parametrize(
    ("layout", "value"),
    [("'f32[9, 0]', strides: [HUGE, 1]", 7), ("'f32[1, 1]', strides: [PITCH, HUGE]", 2)],
)
def test_a_stride_that_is_never_taken_may_be_huge(dfc, layout, value):
    text = program(
        "y[i] = w[0, 0] + 0 * w[3, 0]",
        consts="  HUGE: 0x7fffffffffffffff\n",
        inputs=f"  w: {{type: {layout}, outside: 7}}\n",
    )
    assert results(dfc, text, "--arg=w=2") == [value] * 4


@pytest.mark.parametrize(
    "text",
    [
        ragged(1_000_000_000),
        PAST_LIMITS["more than 4194304 ranges"](),
        PAST_LIMITS["ranges that depend on a task index"](),
    ],
    ids=["large_formula", "many_ranges", "many_empty_ranges"],
)
def test_the_size_of_a_workload_does_not_stop_a_compile(dfc, text):
    dfc("compile", dfc.write(text))
    assert (dfc.folder / "large.cubin").stat().st_size > 0


def test_a_kernel_with_too_many_instructions_is_refused_at_a_statement(dfc):
    """Each loop computes all the temporaries before it again."""
    passes = lines("m{n} = max(t: v{before}[t])\nv{n}[t] = v{before}[t] - m{n}", 900)
    text = program(f"v0[t] = x[t]\n{passes}y[i] = sum(t: v900[t])", axes="  t: N\n")
    errors = dfc("compile", dfc.write(text), status=1).stderr
    assert re.search(r"program.yaml:\d+:\d+: error: .* more than 250000 instructions", errors)
    assert not list(dfc.folder.glob("large.*"))


def test_a_long_kernel_is_optimised_less_and_is_right(dfc):
    path = dfc.write(wide(8_000))
    assert "is optimised less" in dfc("compile", path).stderr
    dfc("check", path, "--device=emu")


def test_more_long_sums_than_states_are_right(dfc):
    total = summed(f"v{n}" for n in range(1, 261))
    body = lines("v{n} = sum(t: x[t] * {n})", 260) + f"y[i] = {total}"
    path = dfc.write(program(body, tasks="  i: 1\n", axes="  t: N\n", workload="  N: 32768\n"))
    assert dfc.run(path, "--device=emu", "--arg=x=1")["y"].values[0] == 32768 * sum(range(261))


def many_pieces(end):
    stages = stage_graphs.over("f", "h[f] = x[0, f] * i * j", reshare="h")
    stages += stage_graphs.over("d", "y[0, d] += sum(f: h[f] * w[d, f]) + 0 * i * j")
    text = stage_graphs.program(stages, tasks={"j": end}, inputs={"n": "i32", "m": "i32[1]"})
    return edited(text, ("outputs", "inouts"))


def many_chunks(end):
    return program(
        "y[i] = sum(a, b: x[i] * (a ^ b))",
        inputs="  n: i32\n  m: i32[1]\n",
        axes=f"  a: 1 << 16\n  b: {end}\n",
    )


def many_tickets(end):
    text = program(
        "y[r + c + j] += sum(t: w[r, t] * w[c, t]) + 0 * j",
        inputs="  n: i32\n  m: i32[1]\n  w: bf16[4096, 4096]\n",
        tasks=f"  j: {end}\n  r: 4096\n  c: 4096\n",
        axes="  t: r + 1\n",
    )
    return edited(text, ("outputs", "inouts"))


@pytest.mark.parametrize("end", ["n", "m[0]"], ids=["by_sizes", "by_index_data"])
@pytest.mark.parametrize(
    ("make", "schedule", "counted"),
    [
        (many_pieces, "policy=stage_graph transport=global tile.i=1 tile.j=1", "pieces"),
        (many_pieces, "policy=stage_graph transport=cluster tile.i=1 tile.j=1", "pieces"),
        (many_chunks, "tile.a=1 tile.b=1024", "chunks"),
        (many_tickets, "policy=cyclic tile.j=1", "task tiles"),
    ],
)
def test_a_call_with_more_than_a_kernel_can_count_is_an_error(dfc, make, schedule, counted, end):
    """Only the emulator: a trap would spoil a GPU's context."""
    call = ["--arg=n=1000000000", "--arg=m=1000000000", *pins(schedule)]
    errors = dfc("run", dfc.write(make(end)), "--device=emu", *call, status=1).stderr
    assert f"at most 2,000,000,000 {counted}" in errors
    assert ("does not hold for" in errors) == (end == "n")


def test_a_call_whose_count_of_tasks_would_wrap_is_refused(dfc):
    path = dfc.write("""
        dfc: 1
        name: count
        inputs: {n: i32, m: i32}
        inouts: {total: "i64[1]"}
        tasks: {a: n, b: n, c: n, d: m}
        stages:
          - map: total[0] += 1 + 0 * (a + b + c + d)
        workload: {n: 2, m: 3, total: 0}
    """)
    assert dfc.run(path, "--device=emu")["total"].values[0] == 24
    huge = ["--device=emu", "--schedule=nests=whole", f"--arg=n={1 << 29}"]
    assert "at most 2^62 tasks" in dfc("run", path, *huge, status=1).stderr
    assert dfc.run(path, *huge, "--arg=m=0")["total"].values[0] == 0
