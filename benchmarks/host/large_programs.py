"""Generates programs of any size, and programs just past each limit of docs/limits.md."""

from collections.abc import Callable, Iterable


def lines(form: str, count: int) -> str:
    """`form` for each n from 1 to `count`, with `before` at n - 1."""
    return "".join(form.format(n=n, before=n - 1) + "\n" for n in range(1, count + 1))


def program(
    body: str = "y[i] = x[i]",
    *,
    consts: str = "",
    inputs: str = "",
    tasks: str = "  i: N\n",
    axes: str = "",
    stages: str = "",
    workload: str = "  N: 4\n",
) -> str:
    """The sections are given as their indented lines."""
    statements = "".join(f"    {line}\n" for line in body.splitlines())
    return (
        f"dfc: 1\nname: large\nconsts:\n  SEED: 1\n{consts}inputs:\n  x: f32[N]\n{inputs}"
        f"outputs:\n  y: f32[N]\ntasks:\n{tasks}axes:\n  d: 4\n{axes}"
        f"stages:\n{stages}- map: |\n{statements}workload:\n{workload}"
    )


def summed(names: Iterable[str]) -> str:
    """A balanced tree of additions."""
    terms = list(names)
    while len(terms) > 1:
        terms = [f"({' + '.join(terms[n : n + 2])})" for n in range(0, len(terms), 2)]
    return terms[0]


def wide(statements: int) -> str:
    """Independent statements, all of which the result needs."""
    total = summed(f"v{n}" for n in range(1, statements + 1))
    return program(lines("v{n} = max(x[i] * {n} + SEED, {before})", statements) + f"y[i] = {total}")


def chain(statements: int, step: str = "v{before} * x[i]") -> str:
    """Statements that each use the one before."""
    body = "v0 = x[i]\n" + lines("v{n} = " + step, statements) + f"y[i] = v{statements}"
    return program(body)


def ragged(tasks: int, listed: bool = False) -> str:
    """Tasks with a range each, whose lengths come from a formula or a list."""
    given = f"length: {[n % 7 for n in range(tasks)]}" if listed else "length[n]: n % 7"
    return program(
        "y[i] = sum(t: x[i] * t)",
        inputs="  length: i32[N]\n",
        axes="  t: length[i]\n",
        workload=f"  N: {tasks}\n  {given}\n",
    )


def aliases(levels: int) -> str:
    return "a0: &a0 [0]\n" + lines("a{n}: &a{n} [*a{before}, *a{before}, *a{before}]", levels)


LONG = "n" * 120

# By the words of the refusal. The programs are made on demand, since some take megabytes.
PAST_LIMITS: dict[str, Callable[[], str]] = {
    "larger than the limit of 4 MiB": lambda: program() + "#" * 2**22,
    "nested more than 32 deep": lambda: "a: " + "[" * 4_000_000,
    "with its aliases expanded": lambda: aliases(25),
    "more than 300000 values": lambda: ragged(1_000_000, listed=True),
    "no %TAG directive": lambda: lines("%TAG !{n}! a", 200_000) + "---\n" + program(),
    "the name is too long": lambda: program("y[i] = " + "x" * 4_000_000),
    "nested more than 100 deep": lambda: program("y[i] = " + "(" * 4_000_000),
    "more than 1000 operations deep": lambda: program("y[i] = 0" + "+i" * 2_000_000),
    "the consts are nested": lambda: program(
        consts="  c0: 0\n" + lines("  c{n}: c{before} + 1", 1000) + "  a: c1000\n"
    ),
    "more than 1024 consts": lambda: program(consts=lines("  c{n}: {n}", 140_000)),
    "more than 400000 terms": lambda: program(lines("v{n} = i" + "*{n}+i" * 60, 9000)),
    "have more than 400000": lambda: program("y[i] = " + "(0 < " * 40 + "i" + " < 1)" * 40),
    "more than 4096 dependent operations": lambda: chain(19_000),
    "more than 20000 statements": lambda: program(lines("v{n} = i", 200_000)),
    "more than 64 traces are open": lambda: program(lines("trace_begin('{n}')", 19_000)),
    "more than 256 tensors": lambda: program(inputs=lines("  x{n}: f32[A{n}]", 140_000)),
    "more than 256 states": lambda: program(
        stages="- partial:\n    over: d\n    body: s1 = 0\n    state:\n"
        + lines("      s{n}: 0", 140_000)
    ),
    "more than 48 task indices": lambda: program(axes=lines("  a{n}: 2", 140_000)),
    "only the first 50 errors": lambda: program(
        lines(LONG + "{n} = 0", 15_000) + lines("v{n} = " + LONG + "wrong", 4000)
    ),
    "more than 8192 steps": lambda: "dfc: 1\nname: g\ngraph:\n" + lines("- use: a.yaml", 50_000),
    "unknown key": lambda: program() + lines("key{n}: 0", 140_000),
    "too large for memory": lambda: program(
        inputs="  w: f32[N, N]\n", workload="  N: 1_000_000_000\n"
    ),
    "more than 2^40 tasks": lambda: program(tasks="  i: N\n  j: 1 << 29\n  k: 1 << 29\n"),
    "2^52 points": lambda: program(
        axes=lines("  a{n}: 1 << 22", 3),
        stages="- partial:\n    over: d\n    body: v = 0\n    state:\n      s[a1, a2, a3]: 0\n",
    ),
    "points or more": lambda: program(
        "s[a1, a2, a3] = x[0] * a1 + a2 + a3\ny[i] = s[0, 0, 0] - s[1 << 20, 0, 0]",
        axes=lines("  a{n}: 1 << 22", 3),
    ),
    "more than 4194304 ranges": lambda: program(tasks="  i: N\n  j: 1 << 29\n  k: j\n"),
    "ranges that depend on a task index": lambda: program(
        tasks="  i: 1 << 29\n  j: 1 << 29\n  k: i + j .. 0\n  l: k\n"
    ),
}
