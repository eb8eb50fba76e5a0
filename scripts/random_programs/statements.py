"""The statements of a body."""

from collections.abc import Callable

from .accesses import ANY_STYLE, ONE_TO_ONE, arrange
from .expressions import integer, leading_real, read, readable, truth
from .extremes import extreme_function, extreme_reduction, overflowing_sum
from .program import FLOATS, INTEGERS, volume
from .scope import Named, Scope

ADDED_TYPES = {"f32": 3, "i32": 2, "i64": 1, "u8": 0.5, "i16": 0.3, "u32": 0.3}
FEW_POINTS = 32


def with_axes(scope: Scope, loaded: bool = True) -> Scope:
    """The scope of one statement. It has `over`, so that each piece has its own elements."""
    scope = scope.within(*([scope.over] if scope.over else []))
    first = 0.3 if scope.over or scope.program.multiplies else 0.65
    second = scope.program.rarely(first / 4)
    first = scope.program.rarely(first) if scope.over else scope.program.axis_odds(first)
    for _ in scope.draws.several("statement axis", first, second):
        scope = scope.within(scope.another_axis(scope.program.spare, loaded))
    return scope


def value(scope: Scope, is_real: bool) -> str:
    """It tends to use what earlier statements defined, which would otherwise be dead."""
    text = leading_real(scope) if is_real else integer(scope)
    for _ in scope.draws.several("use", 0.6):
        if known := readable(scope, is_real):
            text += f" + {read(scope, scope.draws.weighted(known))}"
    return text


def guard(scope: Scope) -> str:
    return "".join(f" if {truth(scope.deeper())}" for _ in scope.draws.several("guard", 0.15))


def picks_real(scope: Scope) -> bool:
    return not scope.draws.chance(0.1 if scope.program.multiplies else 0.3)


def name(scope: Scope, text: str, is_real: bool = True) -> Named:
    """Defines a temporary. A stepped fold's index is not written on it."""
    axes = tuple(axis for axis in scope.axes if not (scope.stepped and axis == scope.over))
    temporary = Named(scope.program.fresh("v"), is_real, axes)
    scope.lines.append(f"{temporary} = {text}")
    return temporary


def define(scope: Scope) -> None:
    is_real = picks_real(scope)
    scope = with_axes(scope)
    scope.values.append(name(scope, value(scope, is_real), is_real))


def store_text(scope: Scope, text: str, is_real: bool) -> None:
    with scope.draws.part("target"):
        type = scope.draws.weighted(FLOATS if is_real else INTEGERS | {"bool": 0.5, "f32": 1})
        targets = arrange(scope.program, scope.indices, ONE_TO_ONE).declare_strands("outputs", type)
    for number, target in enumerate(targets):
        scope.lines.append(f"{target} = {f'{number} + ' * bool(number)}{text}{guard(scope)}")


def store(scope: Scope) -> None:
    is_real = picks_real(scope)
    scope = with_axes(scope)
    store_text(scope, value(scope, is_real), is_real)


def store_extreme(scope: Scope) -> None:
    """A result that may be huge, tiny or NaN, and so is used for nothing else."""
    scope = with_axes(scope)
    kinds = {"function": 4, "reduction": 2 * scope.has_room}
    kinds["overflow"] = 4 * (volume(scope.indices) <= FEW_POINTS)
    match scope.draws.weighted(kinds):
        case "function":
            store_text(scope, extreme_function(scope), is_real=True)
        case "reduction":
            store_text(scope, *extreme_reduction(scope))
        case _:
            store_text(scope, overflowing_sum(scope), is_real=False)


def store_once(scope: Scope) -> None:
    """Of the tasks that name one element, only the first stores it."""
    tasks = scope.program.tasks
    if not tasks:
        return store(scope)
    scope, silent = with_axes(scope), tasks[-1]
    others = [index for index in scope.indices if index != silent]
    target = arrange(scope.program, others, ONE_TO_ONE).declare("outputs", "f32")
    scope.lines.append(f"{target} = {value(scope, True)} if {silent.name} == {silent.low}")


def add(scope: Scope) -> None:
    """Tasks may add to the same elements."""
    type = scope.draws.weighted(ADDED_TYPES)
    scope = with_axes(scope)
    tasks = [task for task in scope.program.tasks if not scope.draws.chance(0.3)]
    target = arrange(scope.program, [*tasks, *scope.axes], ANY_STYLE).declare_sum(type)
    scope.lines.append(f"{target} += {value(scope, type == 'f32')}{guard(scope)}")


def update(scope: Scope) -> None:
    """In place. This statement and later ones read the old values."""
    program, is_real = scope.program, picks_real(scope)
    scope = with_axes(scope)
    type = scope.draws.weighted(FLOATS if is_real else INTEGERS)
    tensor = program.tensor("inouts", type, [index.room for index in scope.indices])
    own = Named(tensor, is_real, scope.axes, tuple(program.tasks))
    scope.values.append(own)
    guards = [guard(scope)]
    for _ in scope.draws.several("both ways", 0.2):
        condition = truth(scope.deeper())
        guards = [f" if {condition}", f" if not {condition}"]
    for where in guards:
        scope.lines.append(f"{own} = {read(scope, own)} + {value(scope, is_real)}{where}")


def compact(scope: Scope) -> None:
    """Scatters the chosen elements to computed places."""
    if scope.over:
        return store(scope)
    axis = scope.another_axis(scope.program.spare)
    scope = scope.within(axis)
    chosen = name(scope, f"i32({truth(scope.deeper())})", is_real=False)
    tensor = scope.program.tensor("outputs", "f32", [index.room for index in scope.indices])
    place = [task.position for task in scope.program.tasks] + [f"cumsum({axis.name}: {chosen}) - 1"]
    scope.lines.append(f"{tensor}[{', '.join(place)}] = {value(scope, True)} if {chosen} == 1")


WRITERS: dict[Callable[[Scope], None], float] = {store: 12, update: 3, add: 2, compact: 0.6}
WRITERS |= {store_once: 0.8, store_extreme: 2.5}


def definitions(scope: Scope) -> None:
    for _ in scope.draws.several("definition", 0.35, scope.program.rarely(0.15)):
        define(scope)


def writers(scope: Scope, *probabilities: float) -> None:
    for _ in scope.draws.several("writer", *probabilities):
        first = len(scope.lines)
        scope.draws.weighted(WRITERS)(scope)
        if scope.draws.chance(0.06):
            opening = f'with trace("{scope.program.fresh("range")}"):'
            scope.lines[first:] = [opening, *(f"  {line}" for line in scope.lines[first:])]
