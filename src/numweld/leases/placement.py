"""The rules that decide which GPUs a request gets, as pure functions of the live records."""

from collections.abc import Callable, Collection, Iterator

from numweld.leases.records import Record

Budgets = dict[str, int | None]

# What a process takes on a GPU before its first array. No allocator counts it, so it is kept free beside each budget.
CONTEXT_BYTES = 600 * 10**6


def holders_of(records: list[Record]) -> list[Record]:
    holding = (record for record in records if record.state == "holding" and record.gpus)
    return sorted(holding, key=lambda record: record.since)


def parents_of(ancestors: Collection[str], holders: list[Record]) -> list[Record]:
    """The innermost of the leases that a process runs under: it leases from their grants."""
    above = [holder for holder in holders if holder.id in ancestors]
    return [holder for holder in above if not any(holder.id in other.ancestors for other in above)]


def total_budget(holders: list[Record], uuid: str) -> int | None:
    """What these holders may use together on one GPU; None if one of them has all of it."""
    budgets = [holder.gpus[uuid] for holder in holders if uuid in holder.gpus]
    return None if None in budgets else sum(budget or 0 for budget in budgets)


def place(request: Record, claims: list[Record], busy: Callable[[str], bool]) -> Budgets | None:
    """All that was asked for, or nothing."""
    by_kind: dict[str | None, Budgets] = {}
    for uuid, budget in available(request, claims, busy):
        chosen = by_kind.setdefault(request.kinds.get(uuid), {})
        chosen[uuid] = budget
        if len(chosen) == request.count:
            return {uuid: chosen[uuid] for uuid in request.gpus if uuid in chosen}
    return None


def available(request: Record, claims: list[Record], busy: Callable[[str], bool]) -> Iterator[tuple[str, int | None]]:
    """Each GPU that the request could have now, with its budget there, best first.

    A budget goes where it leaves least room, which keeps whole GPUs free. `busy` asks the driver, so
    it is called last, and never inside a parent's grant, where the processes are the job's own.
    """
    parents = parents_of(request.ancestors, claims)
    fitting = []
    for uuid, size in request.gpus.items():
        above = [parent for parent in parents if uuid in parent.gpus]
        if parents and not above:
            continue
        share = total_budget(above, uuid) if above else None
        capacity = size if share is None else share
        rivals = _rivals(request, uuid, above, claims)
        if request.memory is None or capacity is None:
            if not rivals:
                fitting.append((0, uuid, request.memory or share))
        elif (taken := total_budget(rivals, uuid)) is not None:
            # A lone job can crowd nobody, and a parent's budget has room for one context beside it already.
            contexts = len(rivals) + (bool(rivals) and share is None)
            if taken + request.memory + contexts * CONTEXT_BYTES <= capacity:
                fitting.append((capacity - taken, uuid, request.memory))
    in_use = []
    for _, uuid, budget in sorted(fitting, key=lambda fit: fit[0]):
        if parents or not busy(uuid):
            yield uuid, budget
        elif request.shares:
            in_use.append((uuid, budget))
    yield from in_use


def _rivals(request: Record, uuid: str, parents: list[Record], claims: list[Record]) -> list[Record]:
    """The claims that draw on the same memory as the request would, each byte counted once.

    A lease inside another is covered by it, until the outer one ends and it stands for itself.
    """
    rivals = [claim for claim in claims if uuid in claim.gpus and claim.id not in request.ancestors]
    if parents:
        rivals = [claim for claim in rivals if any(parent.id in claim.ancestors for parent in parents)]
    ids = {claim.id for claim in rivals}
    return [claim for claim in rivals if ids.isdisjoint(claim.ancestors)]
