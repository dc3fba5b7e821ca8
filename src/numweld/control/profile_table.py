"""A profile for people to read, as text or as HTML."""

import html
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from numweld.control.advice import Advice
from numweld.control.entries import Entry, shown_line
from numweld.settings import format_size

_ROWS = 15
_HEADINGS = "ms", "calls", "bandwidth", "kind", "line", "work"
_NUMBERS = 3  # the first columns, which are aligned to the right
_MEASURED = "kernel", "upload", "download"  # a library may read any part of its operands, any number of times
_ADVICE = "The lines that cost most:"


class Table(NamedTuple):
    rows: list[tuple[str, ...]]
    notes: list[str]
    advice: list[tuple[str, str]]

    def text(self) -> str:
        rows = [_HEADINGS, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(x.rjust(widths[k]) if k < _NUMBERS else x.ljust(widths[k]) for k, x in enumerate(row)).rstrip()
            for row in rows
        ]
        advice = ["", _ADVICE, *(f"  {why}\n    {change}" for why, change in self.advice)] if self.advice else []
        return "\n".join([*lines, *self.notes, *advice])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ["right" if k < _NUMBERS else "left" for k in range(len(cells))]
            pairs = zip(sides, map(html.escape, cells), strict=True)
            return "<tr>" + "".join(f'<{tag} style="text-align:{side}">{x}</{tag}>' for side, x in pairs) + "</tr>"

        body, notes = "".join(row("td", cells) for cells in self.rows), "<br>".join(map(html.escape, self.notes))
        items = "".join(f"<li>{html.escape(why)}<br>{html.escape(change)}</li>" for why, change in self.advice)
        table = f"<table><thead>{row('th', _HEADINGS)}</thead><tbody>{body}</tbody></table><p>{notes}</p>"
        # Without these classes, a notebook would set text between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{table}{items and f"<p>{_ADVICE}</p><ol>{items}</ol>"}</div>'
        )


def table_of(entries: Sequence[Entry], notes: list[str], advice: Sequence[Advice]) -> Table:
    groups: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.kind != "compile":
            groups[entry.kind, entry.name, entry.site, entry.reason].append(entry)
    ranked = sorted(groups.values(), key=lambda group: -sum(entry.seconds for entry in group))
    more = [f"and {len(ranked) - _ROWS} more"] if len(ranked) > _ROWS else []
    said = [(_printable(f"{x.line} takes {x.seconds * 1e3:.1f} ms. {x.why}"), x.change) for x in advice]
    return Table([_row(group) for group in ranked[:_ROWS]], more + notes, said)


def _row(group: list[Entry]) -> tuple[str, ...]:
    first, seconds, nbytes = group[0], sum(x.seconds for x in group), sum(x.nbytes for x in group)
    rate = f"{format_size(nbytes / seconds)}/s" if seconds and nbytes and first.kind in _MEASURED else ""
    work = f"{first.name} (not fused: {first.reason})" if first.reason else first.name
    return f"{seconds * 1e3:.3f}", str(len(group)), rate, first.kind, *map(_printable, (shown_line(first.site), work))


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
