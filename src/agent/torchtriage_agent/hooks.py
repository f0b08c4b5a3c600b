"""The patches that watch compilation. They record and pass everything on unchanged."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import traceback
from types import FrameType, ModuleType
from typing import Any, Callable, Sequence

from . import compat, compat_sizes, control, journal, notices, uncaught
from .journal import never_failing

Function = Callable[..., Any]
FIRST_CALL_BYTES, FAILED_CALL_BYTES = 16 << 20, 256 << 20
RERUN = "TORCHTRIAGE_CONTROL" in os.environ
CHECKING = "TORCHTRIAGE_CHECK" in os.environ
ISOLATING = "TORCHTRIAGE_ONLY" in os.environ
SAVED_CALL = int(os.environ.get("TORCHTRIAGE_SAVE", "0"))
_graph_numbers, _saves = itertools.count(1), itertools.count(1)


def count_call() -> int:
    with contextlib.suppress(OSError):
        log = journal.current()
        log.calls += 1
        log.note_status()
        return log.calls
    return 0


def next_graph() -> int:
    return next(_graph_numbers)


def watch_torch(torch: ModuleType) -> None:
    if RERUN:
        control.install(count_call)
        uncaught.install()
        return
    from . import exports

    exports.watch_torch(torch)
    notices.install()


def watch_onnx(onnx: ModuleType) -> None:
    from . import exports

    if RERUN:
        control.stop_at_onnx(onnx)
    else:
        exports.watch_onnx(onnx)


def watch_packaging(inductor: ModuleType) -> None:
    from . import exports

    if not RERUN:
        exports.watch_packaging(inductor)


def watch_calls(eval_frame: ModuleType) -> None:
    """Counts calls of compiled functions, so that a rerun without compilation can be stopped past the failing one."""
    (compat.on_uncompiled_call if RERUN else compat.on_compiled_call)(eval_frame, count_call)
    if RERUN:
        compat.spare_higher_order_ops()
    # A compiled function that logs a tensor reaches this one, which Dynamo would take for the user's.
    compat.hide_from_dynamo(eval_frame, notices.make_record)


def check_calls(eval_frame: ModuleType) -> None:
    from . import compat_checks, traced_checks

    compat_checks.around_outermost_calls(eval_frame, traced_checks.check_call)


def watch_constants(functions: ModuleType) -> None:
    from . import compat_checks

    compat_checks.note_code_run_while_tracing(functions)


def watch_frames(convert_frame: ModuleType) -> None:
    """Records each call that makes Dynamo trace, before it does, and what it raises."""
    recorded = (0, 0)

    def trace(run: Function, request: compat.Request) -> Any:
        nonlocal recorded
        with never_failing("recording a call"):
            from . import calls, exports, settings

            log = journal.current()
            if (
                recorded != (log.pid, log.calls)
                and not exports.in_step()
                and (call := compat.outermost_compiled_call())
            ):
                recorded = log.pid, log.calls
                calls.record_call(*call, functools.partial(settings.compile_options, request))
        return watched(run, journal.COMPILING, 0)()

    compat.around_tracing(convert_frame, trace)


def watch_sizes(symbolic_shapes: ModuleType) -> None:
    told: set[tuple[int, int, str]] = set()

    def record(op: str, lines: list[Any]) -> None:
        with never_failing("recording a fixed size"):
            log = journal.current()
            if (log.pid, log.calls, op) not in told:
                told.add((log.pid, log.calls, op))
                log.write("fixed" if op else "branched", call=log.calls, op=op, lines=lines)

    compat_sizes.on_fixed_size(symbolic_shapes, record)
    compat_sizes.on_branch(symbolic_shapes, functools.partial(record, ""))


def run_instead_of_minifying(repro: Any) -> None:
    """PyTorch's minifier_launcher.py would start a search of its own. Running its graph once shows the failure."""
    repro.repro_minify = repro.repro_run


def watch_graphs(output_graph: ModuleType) -> None:
    def compile_graph(original: Function, output: Any, module: Any, *rest: Any) -> Any:
        number, check = 0, None
        with never_failing("recording a graph"):
            if not compat.is_export(output):
                number = _record_graph(output, module)
            if number and CHECKING:
                from .checks import GraphCheck

                check = GraphCheck(output, module, number)
        if not number:
            return original(output, module, *rest)
        compile_it = functools.partial(
            watched(functools.partial(original, output, module), journal.COMPILING, number), *rest
        )
        if ISOLATING:
            from . import isolation

            compiled = isolation.compile_graph(output, module, compile_it)
        else:
            compiled = compile_it()
        running = watched(compiled, journal.FORWARD, number)
        if check is None:
            return running
        check.prepare(output, rest[0] if rest else output.example_inputs())
        return check.around(compiled, running)

    compat.around_backend(output_graph, compile_graph)


def watch_aten_graphs(compile_fx: ModuleType) -> None:
    def record(module: Any) -> None:
        with never_failing("recording an ATen graph"):
            from . import exports, settings
            from .graphs import GraphWriter

            log, writer, fields = journal.current(), GraphWriter(), {}
            log.create_marker("inductor")
            # Inductor was called directly, as by PyTorch's own repro scripts.
            if not log.calls and not exports.in_step():
                log.activities.clear()
                log.begin((journal.COMPILING, next_graph()))
                fields = {"settings": settings.statements(writer.names), "options": {}}
            activity, number = log.activity
            backward = activity == journal.BACKWARD or compat.is_backward(module)
            log.write("aten", graph=number, backward=backward, **fields, **writer.describe(module))

    compat.before_lowering(compile_fx, record)


def watch_kernels(wrapper: ModuleType) -> None:
    def record(name: str) -> None:
        with never_failing("recording a kernel"):
            log = journal.current()
            callers = [frame for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe(2)), 2)]
            log.write("kernel", graph=log.activity[1], name=name, origins=compat.nodes_in(callers)[:1])

    compat.on_kernel(wrapper, record)


def _record_graph(output: Any, module: Any) -> int:
    from . import settings, values
    from .graphs import GraphWriter

    log, number, writer = journal.current(), next_graph(), GraphWriter()
    with compat.unobserved():
        store = values.Store(log.folder, f"graph{number}", FIRST_CALL_BYTES)
        arguments = values.describe_arguments(compat.example_arguments(output), store, weights=False)
        options = settings.compile_options(compat.request_of(output), writer.names)
        statements = settings.statements(writer.names)
        graph = writer.describe(module)
    if options["backend"] == '"inductor"':
        log.create_marker("inductor")
    frame, scalars = compat.frame_of(output)
    log.write(
        "graph",
        graph=number,
        call=log.calls,
        frame=frame,
        scalars=scalars,
        arguments=arguments,
        options=options,
        settings=statements,
        contexts=settings.contexts(),
        **graph,
    )
    return number


def record_failure(activity: int, number: int, error: BaseException, arguments: Sequence[Any]) -> None:
    from . import values

    log, fields = journal.current(), {}
    heading, *rest = traceback.format_exception(type(error), error, error.__traceback__, chain=False)
    causes = traceback.format_exception(type(error), error, error.__traceback__)[: -1 - len(rest)]
    callers = traceback.format_stack(sys._getframe(2))
    frames: list[FrameType] = []
    cause: BaseException | None = error
    while cause is not None and len(frames) < 1000:
        frames += [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
        cause = cause.__cause__ or cause.__context__
    if activity == journal.FORWARD:
        with never_failing("recording the failing call"), compat.unobserved():
            store = values.Store(log.folder, f"failed{number}", FAILED_CALL_BYTES)
            fields["arguments"] = values.describe_arguments(arguments, store, values.WANTS_WEIGHTS)
    log.write(
        "failed",
        graph=number,
        activity=activity,
        call=log.calls,
        traceback="".join([*causes, heading, *callers, *rest]),
        origins=compat.nodes_in(frames[::-1]),
        kernels=compat.kernels_in(frames),
        **fields,
    )


def _record_arguments(number: int, arguments: Sequence[Any]) -> None:
    from . import values

    log = journal.current()
    with compat.unobserved():
        store = values.Store(log.folder, f"aimed{next(_saves)}", FAILED_CALL_BYTES)
        described = values.describe_arguments(arguments, store, weights=True)
        log.write("arguments", graph=number, call=log.calls, arguments=described)


def watched(function: Function, activity: int, number: int) -> Function:
    backward_watched = activity != journal.FORWARD

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal backward_watched
        log = None
        try:
            log = journal.current()
            log.begin((activity, number))
        except OSError:
            pass
        if SAVED_CALL and log and log.calls == SAVED_CALL and activity == journal.FORWARD:
            with never_failing("recording the call that will fail"):
                _record_arguments(number, args)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            with never_failing("recording a failure"):
                if not compat.is_control_flow(error):
                    record_failure(activity, number, error, args)
            raise
        finally:
            if log:
                log.end((activity, number))
        if not backward_watched:
            backward_watched = True
            with never_failing("hooking a backward graph"):
                compat.wrap_backward(result, lambda backward: watched(backward, journal.BACKWARD, number))
        return result

    return compat.standing_for(function, call)
