"""After the cover, Hypothesis searches for the case whose error comes nearest to its bound."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

from hypothesis import target

from conformance.cases import cover
from conformance.cases.drawn import explore, form_of, sketches
from conformance.cases.generate import CaseSource, Wish
from conformance.cases.sketch import Sketch
from conformance.oracle import oracle_for
from conformance.run.covering import trials_for
from conformance.run.examination import Examination
from conformance.spec.overrides import Rules

_ROUND = 400
"""Examples in one run of Hypothesis under a budget. Each round climbs from a new start, with a new oracle's memory."""
_LEAST_ROUNDS_APART = 1 << 20
"""So that no two seeds share a round."""


class _StopSearch(BaseException):
    """Hypothesis would take an Exception for a failing example, and run it again."""


def search(source: CaseSource, rules: Rules, examination: Examination, seed: int) -> None:
    """Until there is a fault: for as long as the budget lasts or, without one, for a fixed number of examples."""
    strategy = sketches(form_of(source.dealer, with_params=True), climbing=True)
    examples = _ROUND if examination.clock.limited else source.dealer.by_effort(0, 0, 0, 150)

    def visit(sketch: Sketch) -> None:
        if examination.faulty or examination.seconds_left <= 0:
            raise _StopSearch
        if sketch.focus and sketch.focus.at_worst and examination.closest_inputs:
            sketch = replace(sketch, focus=sketch.focus._replace(centres=examination.closest_inputs))
        trials = trials_for(source, oracle, Wish(cover.RANDOM, sketch))
        affordable = [trial for trial in trials if examination.pace.foresee(trial) <= examination.seconds_left]
        target(examination.run(affordable), label="error as a share of its bound")

    with suppress(_StopSearch):
        for turn in count() if examination.clock.limited else range(examples > 0):
            oracle = oracle_for(rules)
            explore(strategy, visit, examples, seed * _LEAST_ROUNDS_APART + turn)
