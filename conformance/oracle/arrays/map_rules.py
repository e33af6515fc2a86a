"""The rules of elementwise steps. Their arguments are settled, and u is the roundoff of the kernel's arithmetic."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import permutations, product
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from conformance.oracle import integers
from conformance.oracle.arrays.enclosure import Arithmetic, Enclosure, nearest
from conformance.oracle.vocabulary import ROUNDING_FUNCTIONS, expand
from conformance.spec import fields
from conformance.spec.catalogue import catalogue
from conformance.spec.dtypes import BOOL, INT64, Array, DType, float_format
from conformance.spec.formula import Apply, Name, Node, Number, walk
from conformance.spec.model import EXACT, EdgeCase

_ON_INTEGERS = ("abs", "sign", "minimum", "maximum", "floor_divide", "remainder")
_ROUNDING = frozenset((*ROUNDING_FUNCTIONS, "add", "subtract", "multiply", "divide", "pow", "atan2", "hypot"))
_PERIODIC, _JUMPING = ("sin", "cos"), ("tan", "fmod", "remainder")
_INT64_REACH = 2.0**62
_PRODUCT_HEADROOM = 4
"""For the terms of a sum that is multiplied out, and for what is added to them."""
_POWER_BY_LOGARITHM = 8
"""In roundoffs of y log x, which is the exponent if x**y is taken as exp(y log x): log's 3 ULP, and the product."""


def _any(flags: Sequence[Any]) -> Any:
    return reduce(np.logical_or, flags, np.False_)


def exact(operation: Callable[..., Array], reach: float, *arguments: Enclosure) -> Enclosure:
    """Rule for integers: nothing rounds. `reach` bounds the result, which is in Python's integers if it must be."""
    values = [x.value if reach < _INT64_REACH else x.value.astype(object) for x in arguments]
    return Enclosure(
        operation(*values), undefined=_any([x.undefined | (x.radius > 0) for x in arguments]), integer=True
    )


def number(value: Fraction | float, shape: tuple[int, ...], arithmetic: Arithmetic) -> Enclosure:
    """Rule for a constant: a kernel rounds it once, unless its arithmetic holds it."""
    if isinstance(value, int) and abs(value) < _INT64_REACH:
        return Enclosure(np.full(shape, int(value)), integer=True)
    if isinstance(value, int) and abs(value) <= 2**64:
        return Enclosure(np.full(shape, value, object), integer=True)
    rounded = float(gmpy2.mpfr(value, 53))
    inexact = math.isfinite(rounded) and float(arithmetic.dtype.type(rounded)) != value
    radius = arithmetic.roundoff * abs(rounded) + arithmetic.least if inexact else 0.0
    wide = arithmetic.wide(np.full(shape, gmpy2.mpfr(value), object))
    return Enclosure(wide, radius, not isinstance(value, float) and abs(rounded) > arithmetic.format.max)


def add(a: Enclosure, b: Enclosure, arithmetic: Arithmetic) -> Enclosure:
    """Rule for a sum: in any order, n terms are within (n - 1) u times the sum of their magnitudes.

    Each side has paid for its own terms, so each pays here for those of the other. Two lone terms have only one
    order, and round once.
    """
    if a.integer and b.integer:
        return exact(operator.add, a.size.max(initial=0) + b.size.max(initial=0), a, b)
    a, b, most = arithmetic.real(a), arithmetic.real(b), arithmetic.format.max
    mass, radius, undefined = a.weight + b.weight, a.radius + b.radius, a.undefined | b.undefined
    if a.mass is not None or b.mass is not None:
        radius = radius + arithmetic.growth(b.terms) * a.weight + arithmetic.growth(a.terms) * b.weight
    overflows: Any = ()
    if np.any(risky := mass + radius > most):
        total = np.where(a.finite & b.finite, a.near + b.near, np.nan)
        overflows = ((total - radius < -most, -np.inf), (total + radius > most, np.inf))
        undefined = undefined | (risky & (a.terms + b.terms > 2))
    value, whole = arithmetic.wide(a) + arithmetic.wide(b), a.whole and b.whole
    undefined = undefined & ~(a.surely_nan | b.surely_nan)
    return arithmetic.rounded_once(
        value, radius=radius, undefined=undefined, whole=whole, mass=mass, terms=a.terms + b.terms, overflows=overflows
    )


def multiply(factors: Sequence[Enclosure], arithmetic: Arithmetic) -> Enclosure:
    """Rule for a product: in any order, n factors round n - 1 times, and never for a power of two.

    A kernel may multiply out one factor that is a sum, as a folded batch norm does, so those roundings are relative
    to that sum's mass. It may not multiply out two, or E[x²] - E[x]² would pass for a variance. Any partial product
    may overflow, or underflow and then be scaled up by the other factors.
    """
    if all(factor.integer for factor in factors):
        reach = math.prod(max(factor.size.max(initial=0), 1) for factor in factors)
        return exact(lambda *values: reduce(operator.mul, values), reach, *factors)
    first, *others = factors = sorted(map(arithmetic.real, factors), key=lambda factor: factor.value.size)
    value, size, mass, radius = arithmetic.wide(first), first.size, first.mass, first.radius
    for factor in others:
        radius = radius * (factor.size + factor.radius) + size * factor.radius
        if mass is not None or factor.mass is not None:
            mass = np.maximum(factor.size * (size if mass is None else mass), size * factor.weight)
        value, size = value * arithmetic.wide(factor), size * factor.size
    roundings = len(others) - sum(map(_is_power_of_two, factors))
    if roundings > (mass is None):
        radius = radius + arithmetic.growth(roundings - (mass is None)) * (size if mass is None else mass)
    lost: Any
    if len(factors) == 2 and mass is None:
        largest, lost = size + radius, 1
    else:
        scales = [np.maximum(factor.weight, 1) for factor in factors]
        largest = _PRODUCT_HEADROOM * math.prod(scales)
        lost = sum(scales) - len(others) if len(factors) <= 3 else largest
    if np.any(underflows := size < arithmetic.format.tiny * lost):
        for factor in factors:
            underflows = underflows & (factor.weight + factor.radius > 0)
        radius = radius + arithmetic.least * lost * underflows
    undefined = _any([factor.undefined for factor in factors]) | (largest > arithmetic.format.max)
    for factor, other in permutations(factors, 2):
        if factor.finite is not np.True_:
            undefined = undefined | (np.isinf(factor.near) & may_vanish(other))
    undefined = undefined & ~_any([factor.surely_nan for factor in factors])
    whole, headroom = all(factor.whole for factor in factors), math.prod(factor.headroom for factor in factors)
    result = arithmetic.rounded_once(
        value, radius=radius, undefined=undefined, whole=whole, mass=mass, headroom=headroom
    )
    return result.changed(radius=result.where_finite(result.radius), ulps=EXACT if roundings > 0 else 0)


def _is_power_of_two(x: Enclosure) -> bool:
    return x.value.size == 1 and not x.uncertain and x.mass is None and math.frexp(x.size.item())[0] == 0.5


def may_vanish(x: Enclosure) -> Any:
    """Where a kernel may have zero, or terms that it multiplies out. Times an infinity, either may give NaN."""
    return (x.mass is not None) | ((x.radius >= x.size) & (x.radius > 0))


def invert(x: Enclosure, arithmetic: Arithmetic) -> Enclosure:
    """Rule for a divisor: its reciprocal is off by at most r / (|x| (|x| - r)), and has the bound of divide.

    Kernels guard against a divisor that is zero or infinite in many ways, so nothing is defined there.
    """
    x = arithmetic.real(x)
    undefined = x.undefined | ~(((x.size - x.radius) * arithmetic.format.max > 1) | np.isnan(x.near))
    radius = x.where_finite(x.radius / x.size / (x.size - x.radius))
    return Enclosure(arithmetic.wide(1) / arithmetic.wide(x), radius, undefined, ulps=arithmetic.bound("divide"))


def store(x: Enclosure, dtype: DType, arithmetic: Arithmetic) -> Enclosure:
    """Rule for a value that may pass through a narrower dtype: one more rounding, which may flush a subnormal."""
    x, form = arithmetic.real(x), float_format(dtype)
    if form.precision >= arithmetic.format.precision:
        return x
    reach = x.size + x.radius
    radius = x.radius + form.roundoff * reach + max(form.least, arithmetic.format.tiny) * (reach > 0)
    return x.changed(radius=radius, undefined=x.undefined | (reach > form.max), whole=False)


def _alike(a: Enclosure, b: Enclosure, arithmetic: Arithmetic) -> tuple[Array, Array]:
    if (a.integer and b.integer) or a.value.dtype == b.value.dtype:
        return a.value, b.value
    return np.asarray(arithmetic.wide(a)), np.asarray(arithmetic.wide(b))


def compare(function: str, a: Enclosure, b: Enclosure, arithmetic: Arithmetic) -> Enclosure:
    """Rule for a comparison: where the enclosures meet it is undecided, which a radius of one says."""
    reach = 2 * (a.radius + b.radius)
    undecided = ((np.abs(a.near - b.near) <= reach) & (reach > 0)) * 1.0 if a.uncertain or b.uncertain else 0.0
    holds = getattr(np, function)(*_alike(a, b, arithmetic)).astype(INT64)
    return Enclosure(holds, undecided, a.undefined | b.undefined, integer=True)


def select(condition: Enclosure, a: Enclosure, b: Enclosure, arithmetic: Arithmetic) -> Enclosure:
    """Rule for a choice: the arm that is taken, or both where the condition is undecided."""
    holds, integer = condition.near != 0, a.integer and b.integer
    a, b = (a, b) if integer else (arithmetic.real(a), arithmetic.real(b))

    def chosen(first: Any, second: Any) -> Any:
        return first if np.ndim(first) == np.ndim(second) == 0 and first == second else np.where(holds, first, second)

    radius, undefined = chosen(a.radius, b.radius), condition.undefined | chosen(a.undefined, b.undefined)
    if condition.uncertain:
        undecided, gap = (condition.radius >= condition.size) & (condition.radius > 0), np.abs(a.near - b.near)
        radius = np.where(undecided, gap + np.maximum(a.radius, b.radius), radius)
        undefined = undefined | (undecided & (a.undefined | b.undefined | ~np.isfinite(gap)))
    mass = None if a.mass is None and b.mass is None else chosen(a.weight, b.weight)
    whole, headroom = a.whole and b.whole and not condition.uncertain, max(a.headroom, b.headroom)
    return Enclosure(
        np.where(holds, *_alike(a, b, arithmetic)), radius, undefined, integer, whole, mass=mass, headroom=headroom
    )


class _Function(NamedTuple):
    """An elementwise op over the primitives, as formulas of x0, x1 and so on."""

    value: Node
    open_where: tuple[Node, ...]
    error_scale: Node | None
    rounds: bool
    gives_bools: bool


@lru_cache(maxsize=1024)
def _function(name: str, arity: int, params: tuple[tuple[str, Any], ...], dtype: DType) -> _Function:
    names, spec = tuple(f"x{position}" for position in range(arity)), catalogue().find(name)
    if spec is None:
        value = expand(Apply(name, tuple(map(Name, names))), dtype, names)
        return _Function(value, (), None, name in _ROUNDING, False)
    if arity != len(spec.inputs):
        raise ValueError(f"{name} takes {len(spec.inputs)} argument{'s' * (len(spec.inputs) > 1)}, not {arity}")
    inputs = {operand.name: Name(alias) for operand, alias in zip(spec.inputs, names, strict=True)}

    def lowered(text: str) -> Node:
        return expand(text, dtype, params={**spec.defaults, **dict(params), **inputs})

    def condition(edge: EdgeCase) -> str:
        return edge.when or " and ".join(f"{operand} == {text}" for operand, text in zip(inputs, edge.at, strict=True))

    edges = [edge for edge in spec.edge_cases if dtype in fields.expand(edge.dtypes)]
    open_edges = [edge for edge in edges if edge.undefined or {text for (text,) in edge.one_of} - {"0", "-0"}]
    if not (references := spec.references(dtype)):
        raise ValueError(f"{name} is not defined for {dtype}")
    value, scale = lowered(references[0]), fields.pick(spec.error_scale, dtype)
    rounds = any(isinstance(node, Apply) and node.function in _ROUNDING for node in walk(value))
    gives_bools = spec.result_dtypes(dtype, {})[0] == BOOL
    open_where = tuple(lowered(condition(edge)) for edge in open_edges)
    return _Function(value, open_where, lowered(scale[0]) if scale else None, rounds, gives_bools)


def _at_points(formula: Node, points: Sequence[Any], arithmetic: Arithmetic) -> Enclosure:
    seen: dict[Node, Any] = {Name(f"x{position}"): point for position, point in enumerate(points)}

    def visit(node: Node) -> Any:
        if isinstance(node, Number):
            return arithmetic.wide(number(node.value, (), arithmetic))
        if node not in seen:
            assert isinstance(node, Apply)
            arguments = list(map(visit, node.arguments))
            if node.function == "where":
                seen[node] = np.where(nearest(arguments[0]) != 0, *arguments[1:])
            elif arguments:
                seen[node] = arithmetic.compute(node.function, *arguments)
            else:
                seen[node] = arithmetic.wide(gmpy2.const_pi() if node.function == "pi" else float(node.function))
        return seen[node]

    return Enclosure(np.broadcast_to(visit(formula), np.broadcast_shapes(*map(np.shape, map(np.asarray, points)))))


def apply(name: str, params: Mapping[str, Any], arguments: Sequence[Enclosure], arithmetic: Arithmetic) -> Enclosure:
    """Rule for any other elementwise op: its own spec's bound, and its spread over the corners of the arguments.

    That spread covers a function that is monotone or has one smooth extreme within the radius. Nothing is defined
    where it may pass a period, a pole or the end of its domain, nor where its spec leaves the result open.
    """
    key = (name, len(arguments), tuple(params.items()))
    if all(x.integer for x in arguments) and (result := _on_integers(key, arguments)):
        return result
    function, arguments = _function(*key, arithmetic.dtype), [arithmetic.real(x) for x in arguments]
    centres = [arithmetic.wide(x) for x in arguments]
    result = _at_points(function.value, centres, arithmetic)
    radius, undefined = np.zeros(()), _any([x.undefined for x in arguments])
    ends = [(c - x.radius, c + x.radius) if x.uncertain else (c,) for c, x in zip(centres, arguments, strict=True)]
    for corner in product(*ends) if any(x.uncertain for x in arguments) else ():
        spread = np.abs(
            nearest(arithmetic.wide(_at_points(function.value, corner, arithmetic)) - arithmetic.wide(result))
        )
        radius = np.maximum(radius, result.where_finite(spread))
    finite, uncertain = _all_finite(arguments), _any([x.radius > 0 for x in arguments])
    exact_pole = ~uncertain & (arguments[0].size == 0)
    undefined = undefined | ~(result.size + radius <= arithmetic.format.max)
    undefined = undefined | (finite & ((np.isinf(result.near) & ~exact_pole) | (np.isnan(result.near) & uncertain)))
    if name in (*_PERIODIC, *_JUMPING):
        period = arguments[-1].size if len(arguments) > 1 else 1
        undefined = undefined | (arguments[0].radius > period / 4) | ((name in _JUMPING) & (2 * radius > result.size))
    for condition in function.open_where:
        undefined = undefined | (_at_points(condition, centres, arithmetic).near != 0)
    if function.gives_bools:
        return Enclosure(result.near.astype(INT64), radius, undefined, integer=True)
    ulps = arithmetic.bound(name) if function.rounds else 0
    if function.error_scale:
        scale = np.abs(_at_points(function.error_scale, centres, arithmetic).near)
        radius = radius + 2 * ulps * arithmetic.roundoff * np.fmax(scale - result.size, 0)
    if name == "pow":
        exponent = np.abs(np.log(np.where(result.size > 0, result.size, 1)))
        radius = radius + _POWER_BY_LOGARITHM * arithmetic.roundoff * exponent * result.size
    if ulps:
        radius = radius + arithmetic.least * ((result.size == 0) & (arguments[0].size > 0) & finite)
    return result.changed(radius=result.where_finite(radius), undefined=undefined, ulps=ulps)


def _all_finite(arguments: Sequence[Enclosure]) -> Any:
    return reduce(operator.and_, [x.finite for x in arguments])


def _on_integers(key: tuple[str, int, Any], arguments: Sequence[Enclosure]) -> Enclosure | None:
    """None for an op whose result is not an integer."""
    name, spec = key[0], catalogue().find(key[0])
    if spec is None or INT64 not in spec.supported:
        return None
    function, names = _function(*key, INT64), [f"x{position}" for position in range(len(arguments))]
    if name in ("floor_divide", "remainder"):
        dividend, divisor = arguments
        by_zero = divisor.value == 0
        safe = Enclosure(np.where(by_zero, 1, divisor.value), divisor.radius, divisor.undefined | by_zero)
        return exact(getattr(np, name), 0, dividend, safe)
    if name in _ON_INTEGERS:
        return exact(getattr(np, name), 0, *arguments)

    def computed(formula: Node) -> Enclosure:
        return exact(
            lambda *values: integers.evaluate(formula, dict(zip(names, values, strict=True))), math.inf, *arguments
        )

    result = computed(function.value)
    return result.changed(undefined=_any([result.undefined, *(computed(c).value != 0 for c in function.open_where)]))
