"""Tasks and solutions in KernelBench's layout, and kernel files with references, through the command."""

import textwrap

import pytest

TASK = """
    import torch
    import torch.nn.functional as F

    class Model(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.linear, self.norm = torch.nn.Linear(width, 24), torch.nn.LayerNorm(24)

        def forward(self, x):
            return self.norm(self.linear(x))

    def get_inputs(): return [torch.randn(8, 40)]
    def get_init_inputs(): return [40]
"""
# It has other names than the task, and works a tensor out from the weight as it is built.
SOLUTION = """
    import os, torch
    import torch.nn.functional as F

    class ModelNew(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            linear = torch.nn.Linear(width, 24)
            self.register_buffer("fused", torch.cat([linear.weight.T, linear.bias[None]]).detach())
            self.gamma, self.beta = torch.nn.Parameter(torch.ones(24)), torch.nn.Parameter(torch.zeros(24))

        def forward(self, x):
            return F.layer_norm(F.pad(x, [0, 1], value=1) @ self.fused, [24], self.gamma, self.beta)
"""
WITHOUT_GAMMA = SOLUTION.replace("self.gamma, self.beta)", "None, self.beta)")
ONE = ("--quick", "--reference", "task.py", "--backend", "solution.py")


@pytest.mark.slow
def test_a_folder_is_one_run_in_shards(project):
    solutions = {
        "1_right": SOLUTION,
        "2_gamma": WITHOUT_GAMMA,
        "3_crash": SOLUTION.replace("return F", "x.abs().max() > 1e3 and os.abort(); return F"),
        "4_random": SOLUTION,
    }
    for name, text in solutions.items():
        project.write(
            f"tasks/{name}.py", TASK.replace("self.norm(self", "F.dropout(self") if "random" in name else TASK
        )
        project.write("new/level_1_problem_1_sample_0_kernel.py" if "right" in name else f"new/{name}.py", text)
    project.write("tasks/5_unsolved.py", TASK)
    check = ("check", "--quick", "--reference", "tasks", "--backend", "new")
    assert "no solution for 1 of the tasks" in project.run(*check, "--shard", "1/2", "--json", "1.json", status=1)
    assert "draws random numbers" in project.run(*check, "--shard", "2/2", "--json", "2.json", status=1)
    right, gamma, crash, random = project.results("merge", "1.json", "2.json", status=1)
    assert (right["status"], right["profile"], random["status"]) == ("pass", "ml", "unsupported")
    assert not any("not varied" in note for note in right["notes"])
    assert gamma["findings"][0]["depends_on"] == ["only when norm.weight is not as it was initialised"]
    assert gamma["findings"][0]["in_distribution"] is False
    assert (crash["status"], crash["findings"][0]["depends_on"]) == (
        "crash",
        ["only on inputs with outliers of up to 24,000"],
    )
    project.run("report", "results.json", "-o", "r.html", "-o", "r.md", "-o", "r.xml", "-o", "r.csv")
    assert "draws random numbers" in (project.folder / "r.xml").read_text()


@pytest.mark.slow
def test_a_finding_replays_until_it_is_mended_and_a_baseline_hides_nothing_else(project):
    project.write("task.py", TASK)
    project.write("solution.py", WITHOUT_GAMMA)
    project.run("check", *ONE, "--write-known", "known.yaml", status=1)
    (script,), (stored,) = (list(project.folder.glob(f".conformance/findings/*.{kind}")) for kind in ("py", "json"))
    assert "import conformance" not in script.read_text() and "from conformance" not in script.read_text()
    assert project.python(script).stdout.endswith("the fault stands\n")
    assert "1 known" in project.run("check", *ONE, "--known", "known.yaml")
    project.write("solution.py", WITHOUT_GAMMA.replace("self.beta)", "self.beta * 1.01)").replace("value=1", "value=2"))
    project.run("check", *ONE, "--known", "known.yaml", status=1)
    project.write("solution.py", SOLUTION)
    assert project.python(script).returncode == 0
    assert "passes now" in project.run("replay", stored)


@pytest.mark.slow
def test_only_a_kernel_that_passed_gets_a_speed_up(project):
    for name, text in (("right", SOLUTION), ("wrong", WITHOUT_GAMMA)):
        project.write(f"samples/{name}.py", text)
    project.write("task.py", TASK)
    project.results("bench", "--reference", "task.py", "--backend", "samples", status=1)
    kernel, reference, wrong = project.read("results.json")["timings"]
    assert kernel["ratio"] == pytest.approx(reference["seconds"] / kernel["seconds"])
    assert (wrong["op"], wrong["seconds"], wrong["ratio"], wrong["note"]) == ("wrong", None, None, "wrong: not timed")


@pytest.mark.slow
def test_a_kernel_file_mixes_ops_and_references(project):
    kernels = """
        import torch
        def negative(x): return -x
        def silu(a, b): return torch.nn.functional.silu(a) * b
        def gated(a, b): return a * a.sigmoid() * b.abs()
        CONFORMANCE["ops"] = {"gated": {"reference": silu, "examples": [(torch.rand(4, 8), torch.rand(4, 8))]}}
    """
    project.kernels(kernels)
    results = project.results("check", "--quick", "--backend", "kernels.py", status=1)
    assert [(result["op"], result["status"]) for result in results] == [("negative", "pass"), ("gated", "fail")]
    assert "only on inputs of both signs" in project.output
    options = ("--conformance-backend", "kernels.py", "--conformance-op", "gated", "--conformance-quick")
    assert "FAILED conformance::kernels-gated" in project.python("-m", "pytest", "-q", *options).stdout


@pytest.mark.parametrize(
    ("task", "backend", "said"),
    [
        (TASK.replace("self.norm(", "torch.lgamma("), "torch", "no rule for aten.lgamma"),
        (TASK, "task.py", "needs a class named ModelNew"),
        (TASK, "numba", "a backend for --reference is a solution"),
    ],
    ids=["no rule", "no solution", "no file"],
)
def test_what_cannot_be_judged_exits_with_2(project, task, backend, said):
    project.write("task.py", task)
    assert said in project.run("check", "--reference", "task.py", "--backend", backend, status=2)


@pytest.mark.peers
def test_every_case_runs_compiled_or_is_refused(project):
    project.write("task.py", TASK)
    check = ("check", "--quick", "--backend", "torch:compile")
    assert project.results(*check, "--reference", "task.py")[0]["skipped"] == 0
    (result,) = project.results(*check, "--op", "negative", "--dtype", "f32", status=2, TORCHDYNAMO_DISABLE="1")
    assert result["note"] == "no compiled code ran"
    project.write("task.py", TASK.replace("return self.norm", "torch._dynamo.graph_break(); return self.norm"))
    assert "cannot be one graph" in project.run(*check, "--reference", "task.py", status=2)
    assert "transposed" in project.results(*check, "--op", "negative", "--dtype", "f32")[0]["layouts"]


ON_A_STREAM = """
    import torch
    class ModelNew(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.stream = torch.cuda.Stream()

        def forward(self, x):
            y = torch.empty_like(x)
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                torch.mm(x, x, out=y)
            torch.cuda.current_stream().wait_stream(self.stream)
            return y
"""
SQUARING = """
    import torch
    class Model(torch.nn.Module):
        def forward(self, x): return x @ x
    def get_inputs(): return [torch.randn(512, 512)]
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("removed", "said"),
    [
        ("", "1 pass"),
        ("self.stream.wait_stream(torch.cuda.current_stream())", "does not wait"),
        ("torch.cuda.current_stream().wait_stream(self.stream)", "[unfinished]"),
        ("torch.mm(x, x, out=y)", "got nan"),
    ],
)
def test_work_on_another_stream_must_be_ordered(project, removed, said):
    project.write("task.py", SQUARING)
    project.write("solution.py", textwrap.dedent(ON_A_STREAM).replace(removed or "\0", "pass"))
    assert said in project.run("check", *ONE, status=int(bool(removed)))
