"""Under `numweld run`, large work starts on NumPy, is fused once that should pay, and goes back when it does not.

A script that names a GPU starts there with all its arrays. It joins the tiers only if that is slower than NumPy.

The two tiers may differ in the last bits. So every figure here is worked out from sizes and counts, and none is read
from a clock or depends on the cache. They are nanoseconds on a typical core.
"""

import logging
import sys
from collections import Counter
from collections.abc import Iterable
from types import CodeType

from numweld import settings, thresholds
from numweld._native import config
from numweld.graph.costs import cost
from numweld.graph.node import Op
from numweld.lazy import foresight
from numweld.runtime import selection
from numweld.runtime.sites import describe, user_site

REASON = "compiling would not have paid yet, or fusing has cost more than it saved"

# What fusing costs.
DISPATCH = 30_000  # an operation that is not recorded natively
RECIPE = 100_000  # the first operation on some layouts
_FLUSH = 20_000
_PLAN, _PLANNED_NODE = 700_000, 40_000
_KERNEL = 20_000_000
_QUICKER_DOT = 0.3  # for each element: BLAS is that much quicker than NumPy's other reductions

# And on a GPU.
_GPU_KERNEL = 60_000_000
_LAUNCH, _GPU_CALL, _COPY = 5_000, 50_000, 20_000
_COPIED_BYTE, _GPU_BYTE = 0.1, 0.001
_CALLED_ELEMENT = 10  # that the host's library would take, as for a product, an FFT or a sort

_FIRST_STAKE = 200_000_000  # that may be spent on plans and kernels before they have saved anything
_GPU_STAKE = 1_000_000_000  # more, since the arrays must first get there
_STAKE_PER_PLACE = 10_000_000
_RUNS_FORESEEN = 4  # a plan that would pay in this many runs takes nothing from the stake
_FEW_PLANS, _PASSING_PLAN = 16, 3_000_000  # at one place; and the cost of each after those, with its recipes
_SLACK = 15_000_000  # that a stretch of fused work may lose, apart from those
_NAMED_SLACK = 150_000_000  # that a named GPU may lose in one stretch
_OUT_OF_CACHE = 6  # times as long for each element, with the fresh pages
_SLOW = 12  # times as long for a function such as `exp`
_QUICK = 4  # times as quick, when BLAS multiplies a matrix by a vector
_UNREPEATED, _UNREPEATED_FOR_A_GPU = 2, 3  # work that has not come round again must be this many times as long
_LONG_TURN = 2  # a first turn is not waited out once it has taken one part in this many of WORTH_FUSING
_LONGEST_WAIT = 1024  # times the first
_MOST_CODES = 256


class _Account:
    def __init__(self) -> None:
        self.places: dict[object, int] = {}  # of large operations in the source, numbered as they are first met
        self.plans = Counter[object]()  # that each place has asked for
        self.last_place = -1
        self.new_places = 0  # in this stretch on NumPy
        self.work = 0  # elements in it
        self.foreseen = 0  # elements in the later turns of a loop that began in it
        self.wait = 1
        self.stake: float = _FIRST_STAKE
        self.balance = 0.0
        self.named_loss = 0.0


_account = _Account()
_positions: dict[int, tuple[CodeType, list[object]]] = {}  # by id, since a code object is slow to hash


def stays_on_numpy(size: int, pace: int = 0) -> bool:
    """Count a large operation while `config.on_numpy` holds. False if it is the first to be fused.

    `pace` is as in `native/plain.h`: below 0 for a quick operation, and above 0 for a slow one.
    """
    if size < thresholds.ALWAYS_FUSED and config.unwatched_work >= size:
        config.unwatched_work -= size
        return True
    account, known = _account, len(_account.places)
    place = account.places.setdefault(_place(), known)
    account.new_places += place == known
    # What is barely large has little to gain, and what does not fit the cache has more.
    work = _OUT_OF_CACHE * size if 8 * size >= thresholds.IN_THE_CACHE else size - thresholds.SMALL // 2
    work = size // _QUICK if pace < 0 else work + _SLOW * size * pace
    account.work += work
    account.foreseen += work * foresight.turns_left
    # Starting where a loop comes round gives the first turn the same kernels as the others.
    comes_round, account.last_place = place < account.last_place, place
    enough = thresholds.WORTH_FUSING * (1 if comes_round else _UNREPEATED)
    enough += thresholds.WORTH_FUSING_A_PLACE * account.new_places
    if starts_gpu := account.wait == 1 and not selection.current_device().is_host:
        enough += thresholds.WORTH_A_GPU * (1 if comes_round else _UNREPEATED_FOR_A_GPU)
    foreseen = account.foreseen if comes_round or account.work >= thresholds.WORTH_FUSING // _LONG_TURN else 0
    if size < thresholds.ALWAYS_FUSED and max(account.work, foreseen) < enough:
        return True
    account.stake = max(account.stake, 0) + _STAKE_PER_PLACE * account.new_places
    account.stake += thresholds.WORTH_FUSING * min(account.wait / 16, 4) + _GPU_STAKE * starts_gpu
    account.balance, config.on_numpy = _SLACK, False
    _trace("fuses large work")
    selection.wake_default()
    return False


def _place() -> object:
    """Where the operation is written. One expression may have several copies of its code, made when the clock says."""
    if (site := user_site()) is None:
        return None
    code, offset = site
    if id(code) not in _positions:
        if len(_positions) >= _MOST_CODES:
            _positions.clear()
        _positions[id(code)] = code, list(code.co_positions())
    return code.co_filename, _positions[id(code)][1][offset // 2]


def charge(nanoseconds: float) -> None:
    """Enter what the fused tier has cost beyond NumPy's time; or saved, if it is negative."""
    if config.is_tiered and not config.small:
        _account.named_loss = max(_account.named_loss + nanoseconds, 0)
        if _account.named_loss > _NAMED_SLACK:
            _join_the_tiers()
    elif config.is_tiered and not config.on_numpy:
        _account.balance = min(_account.balance - nanoseconds, _SLACK)
        _account.stake -= min(nanoseconds, 0) / 2
        if _account.balance < 0 or _account.stake < 0:
            _go_back()


def charge_for_copy(nbytes: int) -> None:
    """To a GPU or from it. Its bytes come from the stake, since much work may follow one copy."""
    if config.is_tiered and not config.on_numpy:
        _account.stake -= _COPIED_BYTE * nbytes
        charge(_COPY)


def charge_for_plan(nodes: int, new_kernels: int, cost_of_a_run: float, is_host: bool) -> None:
    spent = _PLAN + _PLANNED_NODE * nodes + (_KERNEL if is_host else _GPU_KERNEL) * new_kernels
    _account.stake -= max(0, spent + _RUNS_FORESEEN * min(cost_of_a_run, 0))
    if config.is_tiered:
        _account.plans[place := _place()] += 1
        passing = _PASSING_PLAN + _PLANNED_NODE * nodes
        # Where shapes keep changing, a plan must pay in its one run, which is entered when it happens.
        if _account.plans[place] > _FEW_PLANS and passing + cost_of_a_run > 0:
            charge(passing)


def _join_the_tiers() -> None:
    config.small, _account.balance, _account.stake = thresholds.SMALL, _SLACK, _GPU_STAKE
    logging.getLogger("numweld").warning(
        "numweld: the GPU is slower than NumPy at %s, where the work is small or keeps changing shape. From here on, "
        "work goes where it is quickest. NUMWELD_FUSE=always keeps it all on the GPU.",
        describe(user_site()),
    )


def _go_back() -> None:
    """Each stretch on NumPy is longer than the last, so trying again and again costs only a small share."""
    account = _account
    account.wait = min(4 * account.wait, _LONGEST_WAIT)
    account.work = account.foreseen = account.new_places = 0
    account.last_place = -1
    config.unwatched_work, config.on_numpy = thresholds.WORTH_FUSING * (account.wait - 1), True
    _trace("gives large work back to NumPy")


def _trace(change: str) -> None:
    if settings.DEBUG.get():
        print(f"numweld: {change} from {describe(user_site())}", file=sys.stderr)


def cost_of_flush(ops: Iterable[Op], traffic: Iterable[int], is_host: bool) -> float:
    """What to `charge` for a graph of `ops`, whose kernels each move the bytes in `traffic`."""
    saved = 0.0
    for op in ops:
        if op.name in ("reduce", "scan"):
            count = op.detail[1] * op.detail[2] * op.detail[3]
            saved += 0.5 * count
            if op.detail[0] == "dot":  # BLAS stores no products, which their own node is credited with
                saved -= _moving(2 * op.dtype.itemsize * count) + _QUICKER_DOT * count * is_host
        elif op.name == "call":
            saved -= 0 if is_host else cost_of_gpu_call(op.size)
        elif op.name not in ("leaf", "window", "view", "empty"):
            saved += _moving(op.nbytes if op.name == "copy" else 2 * op.nbytes)
            saved += 0.05 * op.size * cost(op.name, op.detail, op.dtype)
    return _FLUSH + sum(_moving(n) / 2 if is_host else _LAUNCH + _GPU_BYTE * n for n in traffic) - saved


def cost_of_gpu_call(size: int, is_indexing: bool = False) -> float:
    """What to `charge` when the GPU's library works on `size` elements. Indexing takes several of its kernels."""
    return 2 * _GPU_CALL - size if is_indexing else _GPU_CALL - _CALLED_ELEMENT * size


def _moving(nbytes: int) -> float:
    return nbytes * (0.07 if nbytes > thresholds.IN_THE_CACHE else 0.025)


config.stays_on_numpy = stays_on_numpy
