"""Backends that other packages install."""

import re

import pytest

WITHOUT_INHERITING = """
import numpy as np
from conformance.protocol import Support

class MyBackend:
    dialect = None
    def __init__(self, option): pass
    def describe(self): return {"device": "cpu"}
    def support(self, spec):
        return Support(frozenset([np.dtype("float32")]), frozenset()) if spec.name in ("negative", "abs") else None
    def kernel(self, spec): return np.negative
    def asarray(self, array): return array
    def as_strided(self, buffer, shape, strides, offset): raise NotImplementedError
    def to_numpy(self, array): return np.asarray(array)
    def synchronize(self, result): pass
"""


@pytest.fixture
def install(project):
    project.write("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    project.write("mine-1.dist-info/entry_points.txt", "[conformance.backends]\nmine = my_backend:MyBackend\n")
    return lambda source: project.write("my_backend.py", source)


@pytest.mark.slow
def test_a_backend_that_does_not_inherit_gets_the_defaults(project, install):
    install(WITHOUT_INHERITING)
    project.write("kernels.py", "CONFORMANCE = {'arrays': 'mine'}\ndef abs(x): return x")
    backends = ["--backend", "mine", "--backend", "kernels.py"]
    results = project.results("check", *backends, "--dtype", "float32", "--quick", "--jobs", "1", status=1)
    assert sorted((result["op"], result["status"]) for result in results) == [
        ("abs", "fail"),
        ("abs", "fail"),
        ("negative", "pass"),
    ]
    assert not any(finding["script"] for result in results for finding in result["findings"])
    project.run("bench", "--backend", "mine", "--op", "negative", "--size", "1000")


def test_the_manuals_backend_passes(project, install, root):
    install(re.search(r'"my_backend.py"\n(.*?)```', (root / "docs/backends.md").read_text(encoding="utf-8"), re.S)[1])
    (result,) = project.results("check", "--backend", "mine:cpu1", "--dtype", "float32", "--quick", "--jobs", "1")
    assert result["status"] == "pass"


def test_the_protocol_loads_no_oracle(project):
    code = "import sys; from conformance import Backend; assert not {'gmpy2', 'hypothesis'} & set(sys.modules)"
    assert project.python("-c", code).returncode == 0
