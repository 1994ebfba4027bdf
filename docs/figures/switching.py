"""Draws switching.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from markovia.switching import JumpLinearSystem

BLUE, ORANGE = "#0072B2", "#E69F00"

tank = JumpLinearSystem(
    initial=[1, 0],
    transition=[[0.98, 0.02], [0.05, 0.95]],
    start_mean=50,
    start_covariance=1,
    dynamics=0.9,
    process_noise=0.1,
    observation=1,
    observation_noise=2.25,
    drift=[5, 4],
)
y, levels, modes = tank.sample(200, rng=1)
y[120:135] = np.nan
filtered, smoothed = tank.filter(y), tank.smooth(y)

rows = np.arange(len(y))
mean, margin = smoothed.means[:, 0], 2 * np.sqrt(smoothed.covariances[:, 0, 0])
figure, (top, bottom) = plt.subplots(
    2, figsize=(8, 4.2), sharex=True, height_ratios=[2, 1], layout="constrained"
)
top.plot(y, ".", color="#999999", markersize=4, label="gauge")
top.plot(levels, color="black", linewidth=1, label="true level")
top.plot(mean, color=BLUE, label="smoothed ± 2 s.d.")
top.fill_between(rows, mean - margin, mean + margin, color=BLUE, alpha=0.2, linewidth=0)
top.set(ylabel="level")
bottom.fill_between(rows, modes, step="mid", color="#DDDDDD", linewidth=0, label="true leak")
bottom.plot(filtered.mode_probabilities[:, 1], "--", color=ORANGE, label="filtered")
bottom.plot(smoothed.mode_probabilities[:, 1], color=BLUE, label="smoothed")
bottom.set(xlabel="row", ylabel="P(leak)", xlim=(0, len(y) - 1))
for ax in (top, bottom):
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 0.97))
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
