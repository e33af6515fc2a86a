"""Writes a finding as a script that needs only NumPy and the library. It exits with 1 while the fault stands."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.cases.case import Operand
from conformance.cases.job import Runner
from conformance.cases.layout import PLAIN, Placed
from conformance.judge.verdict import Fault, Trial
from conformance.oracle.expected import parts_of
from conformance.report.stored_case import packed
from conformance.spec.dtypes import BFLOAT16, BOOL, KINDS, Array, DType, bits_of, is_inexact
from conformance.spec.model import EXACT

_MOST_LISTED = 64
_STRIDED = '''
def strided(values, strides, offset, length):
    """`values` as a view into a larger buffer. Strides and offset count elements."""
    buffer, size = np.full(length, 101).astype(values.dtype), values.itemsize
    view = np.ndarray(values.shape, values.dtype, buffer, offset * size, [s * size for s in strides])
    view[...] = values
    return view
'''


def script_for(trial: Trial, fault: Fault, runner: Runner, message: str) -> str | None:
    # Another library's `out` is not the NumPy array that the script would inspect.
    if (trial.case.out is not None or fault.rule == "input-changed") and runner.converts_arrays:
        return None
    call = "\n".join(_call(trial, fault))
    imports = ["import numpy as np"] * ("import numpy as np" not in runner.source)
    imports += ["import base64", "import zlib"] * ("zlib." in call) + ["import ml_dtypes"] * ("ml_dtypes." in call)
    title = f"# {trial.spec.name}, {trial.oracle.rules.dtype}: {' '.join(message.split())}"
    helpers = [_STRIDED] * ("strided(" in call)
    return "\n".join([title, *imports, "", runner.source, *helpers, call, ""])


def _call(trial: Trial, fault: Fault) -> Iterator[str]:
    spec, case = trial.spec, trial.case
    names = ["x"] if len(case.operands) == 1 else [f"x{i + 1}" for i in range(len(case.operands))]
    for name, operand in zip(names, case.operands, strict=True):
        yield f"{name} = {_operand(operand, fault)}"
    keywords = [
        f"{name}={_dtype(value) if isinstance(value, np.dtype) else repr(value)}" for name, value in case.params.items()
    ]
    # A bool has no spare value, so an element that is left unwritten must start as the wrong one.
    fill = 0 if fault.row is not None and fault.row["wanted"].dtype == BOOL and fault.row["wanted"][0] else 90
    if outs := trial.job.outs:
        arrays = [
            names[out]
            if isinstance(out, int)
            else _strided(f"np.full({out.shape}, {fill}, {_dtype(out.buffer.dtype)})", out)
            for out in outs
        ]
        yield f"out = {', '.join(arrays)}"
        keywords.append("out=out")
    arrays = [name for name, operand in zip(names, case.operands, strict=True) if not operand.python]
    watched = {"input-changed": arrays, "out-of-bounds": ["out" if len(outs) == 1 else "*out"]}.get(fault.rule)
    if watched:
        yield f"watched = [{', '.join(watched)}]\nbefore = [a.base.copy() for a in watched]"
    if fault.rule == "timeout":
        yield "import faulthandler\nfaulthandler.dump_traceback_later(10, exit=True)"
    yield f"result = run({', '.join([*names, *keywords])})"
    result = "out" if outs else "result"
    result += f"[{fault.output}]" * (len(spec.outputs) > 1)
    if fault.rule == "input-changed":
        yield 'assert all(a.base.tobytes() == b.tobytes() for a, b in zip(watched, before)), "an input was changed"'
    elif fault.rule == "out-of-bounds":
        yield "for a, b in zip(watched, before):\n    a[...] = 90"
        yield '    assert a.base.tobytes() == b.tobytes(), "memory beside out was written"'
    elif fault.rule == "no-error":
        yield 'raise SystemExit("these arguments should have been refused")'
    elif fault.row is not None:
        yield f"got = np.asarray({result})[{fault.index}].item()"
        yield from _comparison(fault)
    elif trial.signature and fault.rule in ("shape", "dtype", "result"):
        wanted = f"({trial.signature.shapes[fault.output]}, {_dtype(trial.signature.result_dtypes[fault.output])})"
        yield f"assert isinstance(result, tuple | list) and len(result) == {len(spec.outputs)}, result" * (
            len(spec.outputs) > 1
        )
        yield f"assert ({result}.shape, {result}.dtype) == {wanted}, ({result}.shape, {result}.dtype)"


def _comparison(fault: Fault) -> Iterator[str]:
    assert fault.row is not None
    row = fault.row[0]
    yield f"wanted = {_number(row['wanted'])}"
    yield 'print("got", got, "wanted", wanted)'
    if not is_inexact(row["wanted"].dtype):
        others = set(row["others"].tolist()) - {row["wanted"].item()}
        yield "assert got == wanted" + "".join(f" or got == {other}" for other in sorted(others))
        return
    parts = parts_of(fault.row["wanted"]).astype(np.float64)[0]
    for index, suffix in enumerate([""] if len(parts) == 1 else [".real", ".imag"]):
        got, wanted = f"got{suffix}", f"wanted{suffix}"
        if math.isnan(parts[index]):
            yield f"assert np.isnan({got})"
        elif fault.rule == "zero-sign":
            if parts[index] == 0 and row["signed"][index]:
                yield f"assert np.signbit({got}) == np.signbit({wanted})"
        elif row["pinned"][index] or row["limit"] == EXACT or math.isinf(parts[index]):
            yield (f"assert {got} == {wanted}" if row["signed"][index] else f"assert abs({got}) == abs({wanted})")
        else:
            yield f"error = abs(({got} - {wanted}) / {float(row['unit'])!r} - {float(row['residual'][index]):.7f})"
            yield f'assert error <= {float(row["limit"]):.7g}, f"{{error:.4g}} ULP from the true value"'


def _operand(operand: Operand, fault: Fault) -> str:
    if operand.python:
        return "None" if operand.absent else _number(operand.values[()])
    plain = operand.layout == PLAIN and fault.rule not in ("input-changed", "out-of-bounds")
    return _array(operand.values) if plain else _strided(_array(operand.values), operand.placed)


def _strided(values: str, placed: Placed) -> str:
    return f"strided({values}, {placed.strides}, {placed.offset}, {len(placed.buffer)})"


def _array(values: Array) -> str:
    flat, dtype = values.ravel(), _dtype(values.dtype)
    reshape = f".reshape({values.shape})" * (values.ndim != 1)
    if flat.size <= _MOST_LISTED:
        return f"np.array([{', '.join(map(_number, flat))}], {dtype}){reshape}"
    words = bits_of(parts_of(flat))
    common = max((0, flat.size // 2, -1), key=lambda i: (words == words[i]).all(axis=1).sum())
    odd = np.flatnonzero((words != words[common]).any(axis=1))
    if len(odd) > 1:
        return f'np.frombuffer(bytearray(zlib.decompress(base64.b64decode("{packed(flat)}"))), {dtype}){reshape}'
    if not len(odd):
        return f"np.full({values.shape}, {_number(flat[common])}, {dtype})"
    choice = f"np.array([{_number(flat[common])}, {_number(flat[odd[0]])}], {dtype})"
    return f"{choice}[(np.arange({flat.size}) == {odd[0]}).astype(int)]{reshape}"


def _dtype(dtype: DType) -> str:
    return "ml_dtypes.bfloat16" if dtype == BFLOAT16 else "np.bool_" if dtype == BOOL else f"np.{dtype.name}"


def _number(value: Any) -> str:
    if KINDS[value.dtype] == "complex":
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    number = float(value) if KINDS[value.dtype] == "float" else value.item()
    return repr(number) if math.isfinite(number) else f"{'-' * bool(np.signbit(number))}np.{abs(number)}"
