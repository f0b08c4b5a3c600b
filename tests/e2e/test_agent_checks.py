"""What the agent records of a check: right, wrong, or could not tell. The cases share one process."""

import collections

import pytest
from harness import watch

pytestmark = pytest.mark.oldest

CASES = """
    import contextlib, torch
    from torchtriage_agent import checks, comparison, journal, shadows

    def case(function):
        journal.current().write("case", name=function.__name__)
        torch._dynamo.reset()
        torch.manual_seed(0)
        function()

    def changing(change):
        return lambda graph, _: lambda *arguments: [change(result) for result in graph.forward(*arguments)]

    def cancels(x):
        return (x + 100) - 100 - x

    rounding_otherwise = changing(lambda result: result * 3 if result.abs().max() < 1e-3 else result)

    @case
    def right():
        compiled = torch.compile(lambda x: x.sin(), backend=changing(lambda result: result * (1 + 1e-6)))
        for _ in range(3):
            compiled(torch.randn(4, requires_grad=True))

    @case
    def random():
        torch.compile(lambda x: x + torch.rand(4), backend="eager")(torch.ones(4))

    @case
    def raises_before_any_comparison():
        with contextlib.suppress(ZeroDivisionError):
            torch.compile(lambda x: x.sin(), backend=changing(lambda _: 1 / 0))(torch.ones(4))

    @case
    def cannot_be_copied():
        compiled = torch.compile(lambda x: x.sin(), backend="eager")
        for _ in range(3):
            compiled(torch.ones(4, dtype=torch.complex64).conj())

    @case
    def no_digits():
        torch.compile(cancels, backend=rounding_otherwise)(torch.randn(500))

    @case
    def no_digits_beside_a_right_value():
        torch.compile(lambda x: (cancels(x), x.sin()), backend=rounding_otherwise)(torch.randn(500))

    @case
    def unwritten_memory():
        backend = changing(lambda result: torch.full_like(result, 7))
        dtypes = torch.float32, torch.complex64, torch.int32, torch.bool
        compiled = torch.compile(lambda x: [torch.empty_like(x, dtype=dtype) for dtype in dtypes], backend=backend)
        for _ in range(20):
            compiled(torch.ones(64))

    @case
    def values_that_look_unwritten():
        def results(x):
            return x > 0, x < 0, x.int() * 96, x * 48, x * torch.nan

        backend = changing(lambda result: ~result if result.dtype == torch.bool else torch.ones_like(result))
        torch.compile(results, backend=backend)(torch.ones(64))

    class Broken(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 3)
        backward = staticmethod(lambda context, gradient: 1 / 0)

    @case
    def wrong_and_without_a_backward():
        torch.compile(lambda x: x.sin(), backend=changing(Broken.apply))(torch.ones(4, requires_grad=True))

    @case
    def writes_to_large_weights():
        def backend(graph, _):
            def run(*arguments):
                results = graph.forward(*arguments)
                weight.data[0, 0] += 1
                return results

            return run

        usual, checks.MANY_WEIGHTS_BYTES = checks.MANY_WEIGHTS_BYTES, 0
        weight = torch.nn.Parameter(torch.ones(4, 4), requires_grad=False)
        torch.compile(lambda x, w: x @ w, backend=backend)(torch.ones(4), weight)
        checks.MANY_WEIGHTS_BYTES = usual

    @case
    def traced_wrongly():
        def scale(x):
            # Dynamo runs the first function, and Python the second.
            torch._dynamo.comptime.comptime(lambda context: None, lambda: factors.append(2))
            return x * factors[-1]

        factors = [3]
        torch.compile(scale, backend="eager")(torch.ones(4))

    @case
    def branches_on_being_compiled():
        flags = torch.compiler.is_compiling, torch.compiler.is_dynamo_compiling
        torch.compile(lambda x: x + flags[0]() + 2 * flags[1](), backend="eager")(torch.ones(4))
        assert not flags[0]() and not flags[1]()

    @case
    def runs_only_when_traced():
        def marked(x):
            torch._dynamo.comptime.comptime(lambda context: None, lambda: 1 / 0)
            return x + 1

        torch.compile(marked, backend="eager")(torch.ones(4))

    @case
    def layouts():
        def compare(got, eager):
            result = comparison.differences(shadows.Outcome([got], ()), shadows.Outcome([eager], ()), 1e-7)
            journal.current().write("layout", kinds=[one["kind"] for one in result.found], told=result.told)

        def jagged(*parts):
            return torch.nested.nested_tensor(list(parts), layout=torch.jagged)

        eye, two, three = torch.eye(3), torch.ones(2, 2), torch.ones(3, 2)
        for make in (torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, lambda x: torch.nested.nested_tensor([x])):
            compare(make(eye), make(eye))
            compare(make(eye * 2), make(eye))
        compare(jagged(two, three), jagged(two, three))
        compare(jagged(three, two), jagged(two, three))
        compare(torch.tensor(2.0), 2.0)
        compare(torch.tensor(3.0), 2.0)
        compare(*(torch.sparse_coo_tensor([[0], [0]], [value], (10**6, 10**6)) for value in (1.0, 2.0)))

    @case
    def trials():
        checks.check_in_trial()
        torch.compile(torch.sin, backend="eager")(torch.ones(4))
        torch.compile(torch.cos, backend=changing(torch.neg))(torch.ones(4))
        torch.compile(cancels, backend=rounding_otherwise)(torch.randn(500))
        torch.compile(torch.tan, backend="eager")(torch.ones(4, dtype=torch.complex64).conj())
        torch.compile(torch.rand_like, disable=True)(torch.ones(4))
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    done, events = watch(tmp_path_factory.mktemp("checks"), CASES)
    cases, name = collections.defaultdict(list), ""
    for event in events:
        name = event["name"] if event["event"] == "case" else name
        if event["event"] in ("checked", "unchecked", "mismatch", "trouble", "layout"):
            cases[name].append(event)
    return cases, done.stderr


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [
        ("right", "checked", "'random': False"),
        ("random", "checked", "'random': True"),
        ("raises_before_any_comparison", "", ""),
        ("cannot_be_copied", "unchecked", "cannot be copied"),
        ("no_digits", "unchecked", "no reliable digit"),
        ("no_digits_beside_a_right_value", "unchecked checked", "no reliable digit"),
        ("unwritten_memory", "checked", ""),
        ("wrong_and_without_a_backward", "unchecked mismatch checked", "its gradients raised ZeroDivisionError"),
        ("writes_to_large_weights", "mismatch checked", "'got': 'a sum of 17.0', 'expected': 'a sum of 16.0'"),
        ("traced_wrongly", "checked mismatch", "'got': '3.0', 'expected': '2.0'"),
        ("branches_on_being_compiled", "checked", ""),
        ("runs_only_when_traced", "checked unchecked", "the Python function raised ZeroDivisionError"),
    ],
)
def test_what_is_recorded(watched, name, expected, words):
    events = watched[0][name]
    assert [event["event"] for event in events] == expected.split() and words in str(events), events


def test_no_real_value_is_taken_for_unwritten_memory(watched):
    assert [one["index"] for one in watched[0]["values_that_look_unwritten"][0]["found"]] == [0, 1, 2, 3, 4]


def test_sparse_and_nested_values_and_numbers_are_compared(watched):
    same, other = ([], True), (["values"], True)
    results = [(event["kinds"], event["told"]) for event in watched[0]["layouts"]]
    assert results == [*[same, other] * 3, same, (["shape"], True), same, other, ([], False)]


def test_a_trial_prints_a_list_only_for_a_call_that_was_compared(watched):
    right, wrong, *rest = (line for line in watched[1].splitlines() if line.startswith("torchtriage "))
    assert right == "torchtriage differences: []" and wrong.startswith('torchtriage differences: [{"what": "output"')
    for line, words in zip(rest, ("no reliable digit", "cannot be copied", "other random numbers"), strict=True):
        assert line.startswith("torchtriage unchecked: ") and words in line
