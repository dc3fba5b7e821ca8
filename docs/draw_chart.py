"""Draw the README's chart from the tables in figures.md: `python docs/draw_chart.py`. Needs Matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent
PANELS = {"The workloads on a GPU": "H100, over CuPy", "The workloads on the CPU": "Two CPU cores, over NumPy"}


def ratios(heading):
    section = (DOCS / "figures.md").read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return {name: float(ratio) for name, ratio in re.findall(r"^\| `(\w+)` \|.*?\|.*?\| ([\d.]+) \|", section, re.M)}


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "numweld", "font.size": 9})
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
    for panel, (heading, title) in zip(panels, PANELS.items(), strict=True):
        found = ratios(heading)
        panel.bar_label(panel.barh(list(found), list(found.values()), color="#2a7ab0"), fmt="%.1f×", padding=3)
        panel.axvline(1, color="#444444", linewidth=0.8)
        panel.set(title=title, xticks=[1], xticklabels=["1×"], xlim=(0, 1.15 * max(found.values())))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
