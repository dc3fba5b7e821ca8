"""What profile mode finds: the time of each layer, and of each operator."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from numweld.leases.wording import plain
from numweld.models.engine import LayerTime


class OperatorTime(NamedTuple):
    operator: str
    layers: int
    seconds: float


@dataclass(frozen=True)
class Timings:
    layers: list[LayerTime]  # in the order in which they ran

    @property
    def seconds(self) -> float:
        return sum(layer.seconds for layer in self.layers)

    @property
    def operators(self) -> list[OperatorTime]:
        """The costliest first."""
        groups = defaultdict(list)
        for layer in self.layers:
            groups[layer.operator].append(layer.seconds)
        sums = [OperatorTime(operator, len(times), sum(times)) for operator, times in groups.items()]
        return sorted(sums, key=lambda each: -each.seconds)

    def __str__(self) -> str:
        layers = sorted(self.layers, key=lambda layer: -layer.seconds)
        return "\n".join(
            [
                *self._table("Layer", [(layer.seconds, layer.operator, layer.name) for layer in layers]),
                "",
                *self._table("Layers", [(each.seconds, each.operator, str(each.layers)) for each in self.operators]),
                f"{self.seconds * 1000:9.3f}  in {len(self.layers)} layers",
            ]
        )

    def _table(self, heading: str, rows: list[tuple[float, str, str]]) -> list[str]:
        total = self.seconds
        width = max([len("Operator"), *(len(plain(layer.operator)) for layer in self.layers)])
        lines = [f"{'ms':>9}  {'Share':>6}  {'Operator':{width}}  {heading}"]
        for seconds, operator, text in rows:
            share = seconds / total if total else 0
            lines.append(f"{seconds * 1000:9.3f}  {share:6.1%}  {plain(operator):{width}}  {plain(text)}")
        return lines
