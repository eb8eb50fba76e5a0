"""Kernels of shapes that the search never makes go through every pass, and onto the emulator."""

import pytest
from harness import edited
from tile_opt import CASES, tile_opt

TICKETS = ("ctas_per_sm=1", "ctas_per_sm=1 tickets")
TRACED = ('"\nnest {', '" traced\nnest {')
NO_PRODUCER = ("warps 1\n", "")
SECOND_PRODUCER = [("warps 1\n", "warps 1\nwarps 1\n"), ("=2 producer=1", "=2 producer=2")]


def by_vectors(ring, axis, atom):
    """The ring's buffer is copied in vectors of 16 bytes, by two warps."""
    row, number = {"first": ("i", 10), "second": ("i", 11), "right": ("j", 12)}[ring]
    layout = f"ring={ring} [{axis}:1:64:2, {row}:1:64:128] swizzle=128"
    threads = f"{axis}:1, {axis}:2, {axis}:4, {row}:1, {row}:2, {row}:4"
    return (
        f"atom=tma {layout} map=[1 box=64, 0 box=64]",
        f"atom={atom} {layout} vector_bytes=16 spans=[{axis}:8] vectors=#{number}=[{threads}]",
    )


def without_producer(ring, pipeline):
    """The computing warps fill this ring of two_loops themselves."""
    axis, stages = {"first": ("k", 3), "second": ("l", 2)}[ring]
    wanted = {"basic": 1, "prefetch": 1, "double": 2}.get(pipeline, stages)
    atom = "cp.async" if pipeline == "async" else "ld.st"
    return [
        (f"{ring} stages={stages} producer=1", f"{ring} stages={wanted}"),
        (f"pipeline=specialized rings=[{ring}]", f"pipeline={pipeline} rings=[{ring}]"),
        *([] if pipeline == "tma" else [by_vectors(ring, axis, atom)]),
    ]


def alone(first, second):
    return [NO_PRODUCER, *without_producer("first", first), *without_producer("second", second)]


TWO_LOOPS = {
    "one_producer": [],
    "two_producers": SECOND_PRODUCER,
    "two_producers_with_tickets": [*SECOND_PRODUCER, TICKETS],
    "tma_tma": alone("tma", "tma"),
    "async_async": alone("async", "async"),
    "async_tma": alone("async", "tma"),
    "basic_double": alone("basic", "double"),
    "prefetch_async": alone("prefetch", "async"),
    "specialized_tma": without_producer("second", "tma"),
    "async_specialized": without_producer("first", "async"),
}
THREE_ROLES = {
    "tma": [],
    "tickets": [TICKETS],
    "traced": [TRACED],
    "cp_async": [by_vectors("right", "k", "cp.async")],
    "no_overlap": [(" overlap=in_flight", ""), (" part=tail", "")],
}


def emulate(folder, name, edits, *options, status=0):
    program, path = CASES / "kernels" / f"{name}.yaml", folder / f"{name}.tile"
    path.write_text(edited(program.with_suffix(".tile").read_text(), *edits))
    return tile_opt("emulate", program, path, *options, status=status)


@pytest.mark.parametrize("variant", TWO_LOOPS)
def test_two_pipelined_loops(tmp_path, variant):
    result = emulate(tmp_path, "two_loops", TWO_LOOPS[variant], "--sms=2", "--seed=1")
    assert result.stdout == "300 right, 0 wrong, 0 not judged\n"


@pytest.mark.parametrize("variant", THREE_ROLES)
def test_three_roles(tmp_path, variant):
    result = emulate(tmp_path, "three_roles", THREE_ROLES[variant], "--sms=2", "--seed=1")
    assert result.stdout == "9100 right, 0 wrong, 0 not judged\n"


def test_it_is_the_hand_written_kernel_that_runs(tmp_path):
    result = emulate(tmp_path, "two_loops", [("    write %2, %7\n", "")])
    assert " 0 wrong" not in result.stdout


def test_each_ring_has_its_barriers_and_each_role_its_warps():
    listing = tile_opt("lower", CASES / "kernels" / "three_roles.tile").stdout
    stages, mailbox_and_tickets = 3 + 2, 16 + 8
    assert f"224 threads, {stages * (8192 + 16) + mailbox_and_tickets} shared bytes" in listing
