"""What the agent records of a check: right, wrong, or could not tell. The cases share one process."""

import collections

import pytest
from harness import watch

pytestmark = pytest.mark.oldest

CASES = """
    import collections, contextlib, torch
    from torchtriage_agent import comparison, journal, outcomes, shadows, trial_checks

    def case(function):
        log, counts = journal.current(), collections.Counter()
        log.write("case", name=function.__name__)
        log.count = lambda what: counts.update([what])
        torch._dynamo.reset()
        torch.manual_seed(0)
        function()
        log.write("counts", counts=counts)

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

        usual, shadows.MANY_WEIGHTS_BYTES = shadows.MANY_WEIGHTS_BYTES, 0
        weight = torch.nn.Parameter(torch.ones(4, 4), requires_grad=False)
        torch.compile(lambda x, w: x @ w, backend=backend)(torch.ones(4), weight)
        shadows.MANY_WEIGHTS_BYTES = usual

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
            result = comparison.differences(outcomes.Outcome([got], ()), outcomes.Outcome([eager], ()), 1e-7)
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

    def spoiling(name, change):
        def backend(graph, _):
            for node in [node for node in graph.graph.nodes if node.target == name]:
                node.op, node.target = "call_function", change
            graph.recompile()
            # As a compiler that fuses does, it rounds otherwise than eager.
            return lambda *args: [(out.float() * 1.004).to(out.dtype) for out in graph.forward(*args)]

        return backend

    def deep(x, w):
        for layer in range(12):
            h = x @ w
            x = x + (h.relu_().erf() / 8 if layer == 5 else h.tanh())
        return x

    def deep_inputs():
        return torch.randn(16, 64).bfloat16(), (torch.randn(64, 64) / 16).bfloat16()

    def erf_too_large(x):
        return x.erf() * 1.1

    @case
    def deep_and_right():
        torch.compile(deep, backend=spoiling("nothing", None))(*(x.requires_grad_() for x in deep_inputs()))

    @case
    def deep_with_a_wrong_op():
        torch.compile(deep, backend=spoiling("erf", erf_too_large))(*deep_inputs())

    @case
    def deep_with_a_wrong_gradient():
        backend = spoiling("erf", lambda x: x.erf() + (x - x.detach()).erf() / 10)
        torch.compile(deep, backend=backend)(*(value.requires_grad_() for value in deep_inputs()))

    @case
    def wrong_behind_large_angles():
        def rotated(x, frequencies):
            return x * torch.outer(torch.arange(512.0), frequencies).cos().bfloat16()

        torch.compile(rotated, backend=changing(lambda y: y * 1.2))(torch.randn(512, 8).bfloat16(), torch.rand(8))

    @case
    def wrong_once_it_has_settled():
        factors = iter([1 + 1e-6] * 5 + [1.1])
        compiled = torch.compile(lambda x: x.sin(), backend=changing(lambda y: y * next(factors)))
        for _ in range(6):
            compiled(torch.randn(64))

    @case
    def wrong_beside_a_mask():
        factors, mask = iter([1, 1, 2]), torch.eye(8, dtype=torch.bool)
        backend = changing(lambda y: y.where(mask, y * next(factors)))
        compiled = torch.compile(lambda x: x.masked_fill(mask, -1e9), backend=backend)
        for _ in range(3):
            compiled(torch.randn(8, 8))

    @case
    def casts_large_weights():
        usual, shadows.MANY_WEIGHTS_BYTES = shadows.MANY_WEIGHTS_BYTES, 0
        weight = torch.nn.Parameter(torch.randn(64, 64) / 16)
        before = weight.detach().clone()
        torch.compile(lambda x, w: deep(x, w.to(x.dtype)), backend=spoiling("nothing", None))(deep_inputs()[0], weight)
        shadows.MANY_WEIGHTS_BYTES = usual
        assert torch.equal(weight, before)

    @case
    def running_statistics():
        def norm(x, mean, variance):
            return torch.nn.functional.batch_norm(x, mean, variance, training=True, momentum=0.5)

        torch.compile(norm, backend="eager")(torch.ones(4, 1), mean := torch.zeros(1), torch.ones(1))
        assert mean == 0.5

    effects = []

    @torch.library.custom_op("test::meter", mutates_args=())
    def meter(x: torch.Tensor) -> torch.Tensor:
        effects.append(1)
        return x * len(effects)

    meter.register_fake(torch.empty_like)

    @case
    def custom_op():
        torch.compile(lambda x: meter(x.sin()).exp(), backend="aot_eager")(torch.ones(4))
        assert effects == [1]

    @case
    def wrong_before_a_custom_op():
        torch.compile(lambda x: meter(x.erf()), backend=spoiling("erf", erf_too_large))(torch.randn(40))
        assert effects == [1, 1]

    @case
    def hidden_custom_op():
        whole = torch.compiler.allow_in_graph(lambda x: meter(x))
        torch.compile(lambda x: whole(x.sin()), backend="aot_eager")(torch.ones(4))
        assert effects == [1, 1, 1]

    def reduced(x):
        summed = torch.ops._c10d_functional.all_reduce(x.erf(), "sum", "0")
        return torch.ops._c10d_functional.wait_tensor(summed)

    @case
    def collectives():
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        torch.compile(reduced, backend="aot_eager")(torch.ones(4))
        torch._dynamo.reset()
        torch.compile(reduced, backend=spoiling("erf", erf_too_large))(torch.ones(4))
        torch.distributed.destroy_process_group()

    @case
    def a_write_to_a_view_is_lost():
        compiled = torch.compile(lambda x: x[1:], backend=changing(torch.clone))
        compiled(torch.ones(4)).add_(1)
        compiled(torch.ones(4))

    def returning_its_inputs():
        return torch.compile(lambda x, y: (x * 1, y * 1), backend=lambda graph, _: lambda *arguments: arguments)

    @case
    def an_alias_is_only_read():
        compiled = returning_its_inputs()
        compiled(torch.ones(4), torch.ones(4))[1].sum()
        compiled(torch.ones(4), torch.ones(4))

    @case
    def the_second_alias_is_written():
        compiled = returning_its_inputs()
        compiled(torch.ones(4), torch.ones(4))[1].add_(1)
        compiled(torch.ones(4), torch.ones(4))

    @case
    def sampled():
        outcomes.rule()["longest_gap"] = 8
        compiled = torch.compile(lambda x: x.sin(), backend=changing(lambda y: y / (y != 0)), dynamic=True)
        for step in range(1, 41):
            compiled(torch.ones(5 if step == 11 else 4) * (step != 37))
        outcomes.rule()["longest_gap"] = 1

    @case
    def trials():
        trial_checks.install()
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
        elif event["event"] in ("counts", "part"):
            cases[name, event["event"]] = event
    return cases, done.stderr


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [
        ("right", "checked", "'random': False"),
        ("random", "checked", "'random': False"),
        ("raises_before_any_comparison", "", ""),
        ("cannot_be_copied", "unchecked", "cannot be copied"),
        ("no_digits", "unchecked", "no reliable digit"),
        ("no_digits_beside_a_right_value", "unchecked", "no reliable digit"),
        ("unwritten_memory", "checked", ""),
        ("wrong_and_without_a_backward", "mismatch unchecked checked", "its gradients raised ZeroDivisionError"),
        ("writes_to_large_weights", "mismatch checked", "'got': 'a sum of 17.0', 'expected': 'a sum of 16.0'"),
        ("traced_wrongly", "checked mismatch", "'got': '3.0', 'expected': '2.0'"),
        ("deep_and_right", "checked", ""),
        ("wrong_behind_large_angles", "mismatch checked", ""),
        ("wrong_once_it_has_settled", "checked mismatch", ""),
        ("wrong_beside_a_mask", "checked mismatch", ""),
        ("casts_large_weights", "checked", ""),
        ("running_statistics", "checked", ""),
        ("hidden_custom_op", "unchecked checked", "a stand-in took its place"),
        ("custom_op", "unchecked checked", "a stand-in took its place"),
        ("wrong_before_a_custom_op", "mismatch unchecked checked", ""),
        ("collectives", "checked mismatch checked", ""),
        ("a_write_to_a_view_is_lost", "checked mismatch", "'got': 'its own'"),
        ("an_alias_is_only_read", "checked", ""),
        ("the_second_alias_is_written", "checked mismatch", "'index': 1, 'kind': 'memory'"),
        ("branches_on_being_compiled", "checked", ""),
        ("runs_only_when_traced", "checked unchecked", "the Python function raised ZeroDivisionError"),
    ],
)
def test_what_is_recorded(watched, name, expected, words):
    events = watched[0][name]
    assert [event["event"] for event in events] == expected.split() and words in str(events), events


@pytest.mark.parametrize(
    ("name", "what"), [("deep_with_a_wrong_op", "output"), ("deep_with_a_wrong_gradient", "gradient")]
)
def test_a_wrong_op_in_a_deep_graph_is_recorded_with_its_own_part(watched, name, what):
    events = watched[0][name]
    assert [event["event"] for event in events] == ["mismatch", "checked"]
    part = watched[0][name, "part"]
    assert events[0]["graph"] == part["within"] and events[0]["found"][0]["what"] == what
    assert [node.get("target") for node in part["nodes"] if node.get("target") != "clone"] == [
        None,
        "relu_",
        "erf",
        "output",
    ]


def test_a_sample_holds_new_sizes_and_the_first_result_that_is_not_finite(watched):
    assert watched[0]["sampled"][-1]["found"][0]["kind"] == "nonfinite"
    # Checked are calls 1, 2, 4, 8, 16, 24 and 32, call 11 for its size, and call 37.
    expected = {"checked": 9, "it was not in the sample": 28, "an earlier call of its graph was wrong": 3}
    assert watched[0]["sampled", "counts"]["counts"] == expected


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
