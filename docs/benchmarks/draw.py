"""Draw speed.svg from the table of headline figures in the project's README."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
ROW = re.compile(r"^\| (.+?) \| (.+?) \| \[([\d.]+)x\]", re.MULTILINE)


def main() -> None:
    jobs, peers, gains = zip(*ROW.findall((HERE.parent.parent / "README.md").read_text("utf-8")), strict=True)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9}
    figure, axes = plt.subplots(figsize=(8.5, 0.32 * len(jobs) + 0.8), layout="constrained")
    bars = axes.barh(jobs, [float(gain) - 1 for gain in gains], 0.65, left=1, color="#2e7d4f")
    axes.bar_label(bars, [f"{gain}x {peer}" for gain, peer in zip(gains, peers, strict=True)], padding=4)
    axes.set(xscale="log", xlim=(1, 30 * max(map(float, gains))), xlabel="Times as fast as the peer")
    axes.set_xticks([1, 10, 100], ["1", "10", "100"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
