"""What profile mode finds: the time of each layer."""

from dataclasses import dataclass

from numweld.leases.wording import plain
from numweld.models.engine import LayerTime


@dataclass(frozen=True)
class Timings:
    layers: list[LayerTime]  # in the order in which they ran

    @property
    def seconds(self) -> float:
        return sum(layer.seconds for layer in self.layers)

    def __str__(self) -> str:
        total = self.seconds
        width = max((len(plain(layer.operator)) for layer in self.layers), default=0)
        lines = [f"{'ms':>9}  {'Share':>6}  {'Operator':{width}}  Layer"]
        for name, operator, seconds in self.layers:
            share = seconds / total if total else 0
            lines.append(f"{seconds * 1000:9.3f}  {share:6.1%}  {plain(operator):{max(width, 8)}}  {plain(name)}")
        return "\n".join([*lines, f"{total * 1000:9.3f}  in {len(self.layers)} layers"])
