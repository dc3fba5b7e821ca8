"""Puts a report into words: a few plain sentences, then the counts and the stacks."""

import signal

from numweld.leases.wording import plain
from numweld.settings import format_size
from numweld.tasks.report import DeviceState, Facts, Frame, Movement, Step

_NOUNS = {"library": "library call", "compile": "compilation", "fallback": "NumPy fallback"}
_ALWAYS_COUNTED = ("upload", "kernel", "library", "download")
_BUSY_CORES = 0.2


def sentences(facts: Facts) -> list[str]:
    lines = [_opening(facts)]
    if facts.step is not None:
        lines.append(_step(facts.step))
    if facts.place is not None:
        lines.append(f"Python was at {_place(facts.place)}")
    elif not facts.threads:
        lines.append("The process gave no Python stack.")
    if facts.movement is not None:
        lines.append(_movement(facts.movement, any(count.finished for count in facts.counts.values())))
    if not facts.sees_device:
        lines.append("The GPU could not mark its progress, so its work counts as finished once it is queued.")
    if facts.devices is None:
        lines.append("The driver did not answer questions about the GPU.")
    return [plain(line) for line in lines + [_device(device) for device in facts.devices or ()]]


def details(facts: Facts) -> list[str]:
    lines = [f"{'':16}{'Queued':>9}{'Finished':>10}"]
    for kind, count in facts.counts.items():
        if count.queued or kind in _ALWAYS_COUNTED:
            left = count.queued - count.finished
            row = f"{_NOUNS.get(kind, kind) + 's':16}{count.queued:9}{count.finished:10}"
            lines.append(row + (f"  {left} outstanding" if left else ""))
    for thread in facts.threads:
        lines += ["", f"Thread {thread.name}, most recent call last:"]
        for frame in thread.frames:
            lines.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}')
            lines += [f"    {frame.source}"] if frame.source else []
    return [plain(line) for line in lines]


def _opening(facts: Facts) -> str:
    subject = facts.task + ("" if facts.owner == facts.task else f' in "{facts.owner}"')
    if facts.outcome == "timeout":
        limit = "its limit" if facts.limit is None else f"its limit of {facts.limit:g} s"
        return f"{subject} passed {limit} while {facts.phase}, and was ended after {facts.elapsed:.1f} s."
    return f"{subject} crashed after {facts.elapsed:.1f} s while {facts.phase}: {_ending(facts.status)}."


def _ending(status: int | None) -> str:
    if status is None or status >= 0:
        return "the process exited" + ("" if status is None else f" with status {status}")
    try:
        name = f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except (ValueError, OverflowError):
        name = f"signal {-status}"
    hint = ", which is also what Linux sends when memory runs out" if -status == signal.SIGKILL else ""
    return f"the process was killed by {name}{hint}"


def _step(step: Step) -> str:
    noun = _NOUNS.get(step.kind, step.kind)
    text = f"The first unfinished step is the {noun}" + ("" if step.name == step.kind else f' "{step.name}"')
    if len(step.layers) == 1:
        text += f', in layer "{step.layers[0]}"'
    elif step.layers:
        text += f', in one of the {len(step.layers)} layers from "{step.layers[0]}" to "{step.layers[-1]}"'
    text += f", queued {step.age:.1f} s earlier"
    return text + ("." if step.place is None else f" by {_place(step.place)}")


def _place(frame: Frame) -> str:
    text = f"{frame.file}:{frame.line}" + (f", in {frame.function}" if frame.function else "")
    return text + (f": {frame.source}" if frame.source else ".")


def _movement(movement: Movement, any_finished: bool) -> str:
    steps = f"no step had finished for {movement.still_for:.1f} s"
    if movement.verdict == "slow":
        if any_finished and not movement.python_moved:
            return f"It looks slow rather than stuck: a step had finished {movement.still_for:.1f} s earlier."
        return "It looks slow rather than stuck: Python was still moving from line to line."
    signs = [steps] if any_finished or movement.python_moved is not False else []
    if movement.python_moved is False:
        signs.append("Python stayed on one line")
    if movement.state in ("T", "t"):
        signs.append("the process had been stopped by a signal or a debugger")
    elif movement.state == "D":
        signs.append("the process was waiting inside a driver or a file system")
    elif movement.cores is not None:
        busy = movement.cores >= _BUSY_CORES
        signs.append(f"the process kept {movement.cores:.1f} cores busy" if busy else "the process was idle")
    listed = " and ".join(filter(None, [", ".join(signs[:-1]), *signs[-1:]]))
    return f"It looks stuck, or inside one long operation: {listed}."


def _device(device: DeviceState) -> str:
    if device.name == "cpu":
        return "It ran on the CPU."
    used, whole = ("unknown" if size is None else format_size(size) for size in (device.memory_used, device.memory))
    load = "unknown" if device.load is None else f"{device.load}%"
    others = "unknown" if device.others is None else ", ".join(device.others) or "none"
    return f"{device.name} ({device.model}): load {load}, memory in use {used} of {whole}, other holders {others}."
