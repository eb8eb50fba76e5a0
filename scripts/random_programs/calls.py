"""Floats from the library's functions, from a program's own, and from consts that are lists."""

from collections.abc import Callable

from .scope import Scope

# Fills a form of expressions.py, in which R stands for a float, I for an integer, and so on.
Filler = Callable[[Scope, str], str]

FORMS = ["relu(R)", "silu(R)", "gelu(R)", "gelu_tanh(R)", "softplus(R)", "expm1(min(R, 1))"]
FORMS += ["clamp(R, -0.5, 1)", "sign(E)", "where(isnan(E), 1, R)", "random(I, I)"]
FORMS += ["(R ** 2)", "(tanh(R) ** 5)", "((1 + abs(E)) ** -0.5)", "((I % 5) ** 3 / 64)"]
FORMS += ["(1.5 ** tanh(E))", "where(random(7, I) < 0.25, 0, R)"]
# The lines of a function of x and y, after which u is a float of about 1.
BODIES = [["u = x * y"], ["v = max(x, y)", "u = v + relu(y)"], ["u = tanh(x)"]]
BODIES_ALONG_AN_AXIS = [["u = mean(t: x * y)"], ["v = x - max(t: x)", "u = max(t: exp(v) * y)"]]


def bounded(text: str) -> str:
    """A reduction over nothing gives NaN or an infinity."""
    return f"max(min({text}, 2), -2)"


def elementwise(scope: Scope, filled: Filler) -> str:
    return filled(scope, scope.draws.pick(FORMS))


def list_entry(scope: Scope, filled: Filler) -> str:
    name, length = scope.program.fresh("L"), scope.draws.pick([2, 1, 5, 16, 40])
    scope.program.add("consts", f"{name}: {[(n * 5 % 7 - 3) / 2 for n in range(length)]}")
    return f"{name}[{filled(scope, 'I')} % {length}]"


def define(scope: Scope, parameters: str, bodies: list[list[str]]) -> str:
    name = scope.program.fresh("function")
    lines = [*scope.draws.pick(bodies), "return u"]
    scope.program.add("functions", f"def {name}({parameters}):", *(f"    {x}" for x in lines))
    return name


def own_function(scope: Scope, filled: Filler) -> str:
    return f"{define(scope, 'x, y', BODIES)}({filled(scope, 'R, R')})"


def own_reduction(scope: Scope, filled: Filler) -> str:
    axis, name = (
        scope.another_axis(scope.program.spare),
        define(scope, "t: x, y", BODIES_ALONG_AN_AXIS),
    )
    return bounded(f"{name}({axis.name}: {filled(scope.within(axis), 'R, R')})")


def reduction(scope: Scope, filled: Filler) -> str:
    axis = scope.another_axis(scope.program.spare)
    name = scope.draws.pick(["mean", "var", "logsumexp"])
    return bounded(f"{name}({axis.name}: {filled(scope.within(axis), 'R')})")


def weighted_mean(scope: Scope, filled: Filler) -> str:
    axis = scope.another_axis(scope.program.spare)
    score, term = (filled(scope.within(axis), "R") for _ in range(2))
    return f"sum({axis.name}: softmax({axis.name}: {score}) * {term})"


def call(scope: Scope, filled: Filler) -> str:
    kinds = {elementwise: 5.0, list_entry: 1, own_function: 1.5}
    if scope.has_room:
        kinds |= {reduction: 2, weighted_mean: 2, own_reduction: 1}
    with scope.draws.part("call"):
        return scope.draws.weighted(kinds)(scope, filled)
