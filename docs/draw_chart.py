"""Draw the README's chart from the table in figures.md: `python docs/draw_chart.py`. Needs Matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent


def ratios():
    """For each public script, its speed-up on a first run and warm."""
    section = (DOCS / "figures.md").read_text().partition("## Public scripts on the CPU\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` (?:\| [\d.]+ ){3}\| ([\d.]+) \| ([\d.]+) \|", section, re.M)
    return {name: (float(first), float(warm)) for name, first, warm in rows}


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "numweld", "font.size": 9})
    figure, panel = plt.subplots(figsize=(8, 4), layout="constrained")
    found = ratios()
    for column, (label, colour) in enumerate({"first run": "#9cc3dd", "warm cache": "#2a7ab0"}.items()):
        places = [row + 0.4 * column - 0.2 for row in range(len(found))]
        bars = panel.barh(places, [pair[column] for pair in found.values()], 0.4, color=colour, label=label)
        panel.bar_label(bars, fmt="%.1f×", padding=3)
    panel.axvline(1, color="#444444", linewidth=0.8)
    panel.set(title="Public scripts as whole processes on two CPU cores, over NumPy", xticks=[1], xticklabels=["1×"])
    panel.set_yticks(range(len(found)), list(found))
    panel.invert_yaxis()
    panel.legend(frameon=False, loc="lower right")
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
