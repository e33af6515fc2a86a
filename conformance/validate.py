"""Finds the mistakes in a spec that show only when its formulas are used."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from conformance.cases.generate import example_case, written_array
from conformance.oracle import oracle_for
from conformance.oracle.evaluate import constant, evaluate
from conformance.oracle.table import Table
from conformance.spec import fields
from conformance.spec.catalogue import Catalogue
from conformance.spec.dtypes import DType, real_dtype
from conformance.spec.model import Spec
from conformance.spec.overrides import Rules, rules_for
from conformance.spec.signature import input_dtypes, resolve
from conformance.spec.yaml_file import Location, YamlFile

_IMAGE = (1, 1, 1, 1)
_SMALLEST_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "convolution": [_IMAGE, _IMAGE, (1,)],
    "local_norm": [_IMAGE],
    "filter": [(1, 1), (3, 3)],
}


@cache
def validate(catalogue: Catalogue) -> None:
    """Raises UsageError, with the file, line and field, for a mistake in any of the user's specs."""
    for name in catalogue.user_ops:
        validate_spec(catalogue[name], catalogue.file(name))


def validate_spec(spec: Spec, file: YamlFile) -> None:
    with np.errstate(all="ignore"):
        for dtype in spec.supported:
            if spec.family == "elementwise":
                _try_formulas(spec, dtype, file)
            with _blaming(file, ["rounded" if spec.rounded else "reference"]):
                _try_call(rules_for(spec, dtype))
            _try_examples(spec, dtype, file)


@contextmanager
def _blaming(file: YamlFile, location: Location) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, ArithmeticError) as error:
        raise file.error(location, str(error)) from None


def _try_call(rules: Rules) -> None:
    spec, oracle = rules.spec, oracle_for(rules)
    shapes = _SMALLEST_SHAPES.get(spec.family, [(1,)] * len(spec.inputs))
    params = {name: param.candidates[0] for name, param in spec.parameters.items()}
    params |= {"axis": 0} if "axis" in params else {}
    inputs = list(map(np.ones, shapes, input_dtypes(spec, rules.dtype)))
    oracle.expect(inputs, resolve(spec, inputs, params))


def _try_formulas(spec: Spec, dtype: DType, file: YamlFile) -> None:
    dtypes = input_dtypes(spec, dtype)
    inputs = {operand.name: np.ones(1, own) for operand, own in zip(spec.inputs, dtypes, strict=True)}
    params = {name: param.candidates[0] for name, param in spec.parameters.items()}
    formulas: list[tuple[Location, str | None]] = []
    formulas += [(["error_scale"], text) for text in fields.pick(spec.error_scale, dtype) or ()]
    formulas += [(["reference"], text) for text in fields.pick(spec.reference, dtype) or ()]
    constants: list[tuple[Location, str]] = [(["points", i], text) for i, text in enumerate(spec.points)]
    for index, operand in enumerate(spec.inputs):
        constants += [(["inputs", index, "domain"], text) for text in fields.pick(operand.domain, dtype) or ()]
    for index, edge in enumerate(spec.edge_cases):
        if dtype in fields.expand(edge.dtypes):
            results = [text for choice in (edge.gives, *edge.one_of) for text in choice]
            formulas += [(["edge_cases", index], text) for text in (edge.when, *results)]
            constants += [(["edge_cases", index, "at"], text) for text in edge.at]
            with _blaming(file, ["edge_cases", index, "params"]):
                for name, value in edge.params.items():
                    spec.parameters[name].read(name, value)
    table = Table(rules_for(spec, dtype), params, (dtype,))
    for location, text in formulas:
        with _blaming(file, location):
            if text is not None:
                evaluate(table.formula(text), inputs, dtype, exact=True)
    for location, text in constants:
        with _blaming(file, location):
            constant(text, real_dtype(dtype))


def _try_examples(spec: Spec, dtype: DType, file: YamlFile) -> None:
    for index, example in enumerate(spec.examples):
        if dtype in fields.expand(example.dtypes):
            with _blaming(file, ["examples", index]):
                case = example_case(spec, dtype, example)
                if (signature := case.signature(spec)) is None:
                    raise ValueError("the inputs and params do not make a valid call")
                outputs = oracle_for(rules_for(spec, dtype)).expect(case.inputs(signature), signature, exact=True)
                wanted = np.concatenate([output.wanted for output in outputs])
                stated = written_array(example.gives, wanted.dtype).ravel()
                if (
                    stated.shape != wanted.shape
                    or not ((stated == wanted) | (stated != stated) & (wanted != wanted)).all()
                ):
                    raise ValueError(f"in {dtype} the reference gives {wanted.tolist()}")
