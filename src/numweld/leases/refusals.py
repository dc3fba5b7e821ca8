"""Says why a request gets no GPU, and what to do about it."""

from numweld.hardware.gpus import Gpu
from numweld.hardware.nvml import ComputeProcess
from numweld.leases.placement import CONTEXT_BYTES
from numweld.leases.records import Record
from numweld.leases.request import Request
from numweld.leases.wording import amount, duration, job_text, plain, process_text
from numweld.settings import format_size

_MOST_WAITERS_NAMED = 5

# By whether the request was spelt with flags.
SHARING_ADVICE = {
    for_command: f"If the unleased process is yours, or has room to spare, {spelling} takes its GPU all the same."
    for for_command, spelling in ((True, "--share"), (False, "share=True"))
}


def impossible(request: Request, offered: list[Gpu], parents: list[Record], usable: int) -> str:
    """Why a request could not be met even if all others left."""
    if parents:
        grants = {uuid: budget for parent in parents for uuid, budget in parent.gpus.items()}
        sizes = {gpu: grants[gpu.uuid] or gpu.memory for gpu in offered if gpu.uuid in grants}
        names = " and ".join(f'"{plain(parent.name)}"' for parent in parents)
        found = f"it runs under the lease {names}, which gives it {amount(len(sizes), None)}"
    else:
        sizes = {gpu: gpu.memory for gpu in offered}
        found = f"this process can use {amount(len(sizes), None)}"
    if usable < len(sizes):
        cards = (f"{_gpu(gpu)} with {format_size(size) if size else 'unknown memory'}" for gpu, size in sizes.items())
        found += f": {', '.join(cards)}"
    return f"{asked(request)}, which can never be met: {found}."


def uses_of(gpu: Gpu, holders: list[Record], strangers: list[ComputeProcess]) -> list[str]:
    uses = [f"held by {job_text(holder, holder.gpus[gpu.uuid])}" for holder in holders if gpu.uuid in holder.gpus]
    uses += [f"busy with unleased {process_text(process)}" for process in strangers]
    return [f"{_gpu(gpu)}: {use}" for use in uses]


def kept_for(gpu: Gpu, waiter: Record, unneeded_seconds: float) -> str:
    meanwhile = f"; a job whose timeout ends it within {duration(unneeded_seconds)} may use it"
    return f"{_gpu(gpu)}: kept for {job_text(waiter)}{meanwhile if unneeded_seconds > 1 else ''}"


def shortage(request: Request, wish: Record, free: int, uses: list[str], ahead: list[Record]) -> str:
    """How many GPUs are free, and who has the rest."""
    alike = " of one kind" if wish.kinds else ""
    lines = [f"{asked(request)}{alike}, and {free} of {len(wish.gpus)} {'is' if free == 1 else 'are'} free.", *uses]
    named, unnamed = ahead[:_MOST_WAITERS_NAMED], ahead[_MOST_WAITERS_NAMED:]
    lines += [f"Ahead in the queue: {job_text(each)} for {amount(each.count, each.memory)}" for each in named]
    if unnamed:
        lines.append(f"Ahead in the queue: {len(unnamed)} more")
    return "\n  ".join(lines)


def advice(request: Request, has_unleased_use: bool) -> str:
    wait, memory, fallback = ("wait=SECONDS", 'memory="20GB"', 'fallback="cpu"')
    if request.for_command:
        wait, memory, fallback = ("--wait SECONDS", "--memory 20GB", "--fallback cpu")
    first = f"Gave up after {request.wait:g} s. Wait longer" if request.wait else "Queue"
    sentences = [f"{first} with {wait}, or take the CPU with {fallback}."]
    if has_unleased_use:
        sentences.append(SHARING_ADVICE[request.for_command])
    elif request.memory is None:
        sentences.append(f"Jobs share a GPU if each of them has a budget, such as {memory}.")
    else:
        sentences.append(f"Each job on a shared GPU also takes {format_size(CONTEXT_BYTES)} for its CUDA context.")
    return " ".join(sentences)


def asked(request: Request) -> str:
    text = f'"{plain(request.name)}" asked for {amount(request.count, request.memory)}'
    if request.kind is not None:
        text += f' of the kind "{plain(request.kind)}"'
    if request.min_memory is not None:
        text += f" with at least {format_size(request.min_memory)}"
    if request.indices is not None:
        text += f" at index {','.join(map(str, request.indices))}"
    return text


def _gpu(gpu: Gpu) -> str:
    return f"GPU {gpu.index} ({plain(gpu.name)})"
