"""Which time a slowdown's script counts for a call on a CPU, given what the kernel says of the call."""

from types import SimpleNamespace

import pytest
from harness import ROOT

PASSED, USED = 9, 2


@pytest.mark.parametrize(
    ("interruptions", "waits", "counted"), [(0, 0, PASSED), (1, 0, USED), (0, 1, PASSED), (1, 1, PASSED)]
)
def test_only_time_that_others_took_is_left_out(interruptions, waits, counted):
    usage = iter(SimpleNamespace(ru_nivcsw=5 + interruptions * n, ru_nvcsw=7 + waits * n) for n in (0, 1))
    script = {
        "RUSAGE_THREAD": None,
        "getrusage": lambda _: next(usage),
        "thread_time": iter([100, 100 + USED]).__next__,
        "timeit": SimpleNamespace(timeit=lambda *_, number: PASSED),
    }
    exec((ROOT / "repro_templates/cpu_clock.py.in").read_text(), script)
    assert script["seconds"](None) == counted
