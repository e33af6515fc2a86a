"""Follows PyTorch's glue. Every call runs through torch.compile, or is refused."""

from typing import Any

import torch

_MOST_GRAPHS = 64
"""Of one function. Past its limit the compiler would run it eagerly, so it is made to forget them first."""
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = _MOST_GRAPHS
torch._dynamo.config.suppress_errors = False
compiled_runs = [0]


def counting_inductor(graph: Any, inputs: Any) -> Any:
    run = torch._dynamo.lookup_backend("inductor")(graph, inputs)

    def counted(*arguments: Any) -> Any:
        compiled_runs[0] += 1
        return run(*arguments)

    return counted


def compiled(function: Any) -> Any:
    # A function of Python's own, since the compiler passes over a built-in one that it is given directly.
    whole = torch.compile(lambda *a, **k: function(*a, **k), backend=counting_inductor, fullgraph=True)

    def call(*arguments: Any, **keywords: Any) -> Any:
        before = compiled_runs[0]
        try:
            try:
                result = whole(*arguments, **keywords)
            except torch._dynamo.exc.FailOnRecompileLimitHit:
                torch._dynamo.reset()
                result = whole(*arguments, **keywords)
        except torch._dynamo.exc.Unsupported as error:
            raise NotImplementedError(f"it cannot be one graph: {str(error).splitlines()[0]}") from error
        if compiled_runs[0] == before:
            raise NotImplementedError("no compiled code ran")
        return result

    return call
