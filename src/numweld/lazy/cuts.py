"""Where to cut a long run of pending work: where the program's loop repeats, so that every piece has one plan."""

from collections.abc import Sequence

from numweld import thresholds


def next_cut(sites: Sequence[object]) -> tuple[int, bool]:
    """Given the line of each pending operation: at what count to act, and whether to cut then or to look again."""
    count = len(sites)
    half = count // 2
    for period in range(1, half + 1):
        if sites[-1 - period] == sites[-1] and sites[-half:] == sites[-half - period : -period]:
            start = 0 if sites[period:] == sites[:-period] else count - half - period
            while start and sites[start - 1] == sites[start - 1 + period]:
                start -= 1
            return count + (start - count) % period, True
    return (count, True) if count >= thresholds.LAST_CUT else (2 * count, False)
