"""The Triton examples pass, and a fault that is planted in one is caught and shrunk."""

import pytest

pytestmark = pytest.mark.gpu
CHECK = ("check", "--quick", "--backend", "kernels.py")


@pytest.mark.parametrize("example", ["matmul", "attention", "backward"])
def test_an_example_passes(project, root, example):
    project.run("check", "--backend", root / f"examples/triton_{example}.py")


@pytest.mark.parametrize(
    ("example", "right", "wrong", "most_elements", "said"),
    [
        ("matmul", "range(tl.cdiv(k, TILE))", "range(max(k // TILE, 1))", 33, "from 33 along k"),
        ("matmul", "columns * bias_step", "columns", 4, "when bias has gaps"),
        ("matmul", '"ieee"', '"tf32"', 4, "within TF32's error"),
        ("attention", "mixed * decay[:, None]", "mixed", 65 * 64, "along length"),
        ("attention", "<= rows[:, None]", "<= rows[:, None] + 1", 32, "of the result are wrong"),
        ("backward", "*dy.stride()", "y.shape[1], 1", 4, "when the upstream gradient"),
        ("backward", "lanes +=", "lanes =", 257, "from 257 along width"),
    ],
)
def test_a_planted_fault_is_caught_and_shrunk(project, root, example, right, wrong, most_elements, said):
    source = (root / f"examples/triton_{example}.py").read_text(encoding="utf-8")
    assert source.count(right) == 1
    project.write("kernels.py", source.replace(right, wrong))
    (result,) = project.results(*CHECK, status=1)
    print(project.output)
    assert result["findings"][0]["severity"] == "wrong"
    assert result["findings"][0]["size"] <= most_elements
    assert said in project.output
    assert project.python(min(project.folder.glob(".conformance/findings/*.py"))).stdout.endswith("stands\n")
