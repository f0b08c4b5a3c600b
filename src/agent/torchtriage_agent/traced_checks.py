"""A graph can be run right and still be traced wrong. That shows against the Python function itself, which can be
called a second time where Dynamo found that it does nothing but compute."""

from __future__ import annotations

import functools
from typing import Any, Callable

from . import calls, comparison, compat_checks, journal, ledger, references, settings, shadows
from .checks import GraphCheck, current
from .outcomes import Outcome, flat

Function = Callable[..., Any]


def check_call(function: Function, compiled: Function, args: Any, kwargs: Any) -> Any:
    graphs: list[GraphCheck] = []
    current.graphs = graphs
    try:
        result = compiled(*args, **kwargs)
        if len(graphs) == 1 and graphs[0].pure and hasattr(current, "traced"):
            with journal.never_failing("checking a call"):
                _check_tracing(graphs[0], function, args, kwargs, result)
    finally:
        vars(current).clear()
    return result


def _check_tracing(graph: GraphCheck, function: Function, args: Any, kwargs: Any, result: Any) -> None:
    def poisoned(turn: int) -> Outcome:
        with references.Poisoned(turn):
            return Outcome(flat(function(*args, **kwargs)), ())

    # With eager's values in place of the graph's, rounding plays no part.
    got = Outcome([current.traced.get(id(value), value) for value in flat(result)], ())
    graph.pure = False  # until the function has been seen to agree
    with shadows.unseen(shadows.Moment()), compat_checks.as_if_compiling():
        epsilon = comparison.epsilon_of(graph.dtypes)
        try:
            expected = Outcome(flat(function(*args, **kwargs)), ())
            compared = comparison.differences(got, expected, epsilon)
            if compared.found:
                compared = comparison.differences(got, expected, epsilon, enumerate(map(poisoned, range(2))))
        except Exception as error:
            graph.ledger.note(f"holding it against the Python function raised {error!r}")
            if ledger.is_own_fault(error):
                raise
            return
    for reason in compared.doubts:
        graph.ledger.note(reason)
    graph.pure = not compared.found
    if compared.found:
        with journal.never_failing("recording a call"):
            calls.record_call(function, args, kwargs, functools.partial(settings.compile_options, graph.request))
        ledger.record_mismatch(0, compared.found, function=graph.function, random=False, epsilon=epsilon)
