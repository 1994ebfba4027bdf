"""Draws hybrid_control.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from markovia.hybrid_control import QuadraticCosts, solve

BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#BBBBBB"

arrivals = np.array([0, 0.2, 0.4, 0.6, 1.9, 4, 4.7])
schedule = solve(arrivals, QuadraticCosts(alpha=1, beta=1))
jobs, starts = np.arange(len(arrivals)), schedule.departures - schedule.services
critical = np.isin(jobs, schedule.critical_jobs)

figure, ax = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
for first, last in schedule.busy_periods:
    span = arrivals[first], schedule.departures[last]
    ax.axvspan(*span, color="#F2F2F2", zorder=0)
    ax.text(np.mean(span), -0.8, "busy period", ha="center", va="center", color="#555555")
ax.plot(arrivals, jobs, "k|", markersize=13, markeredgewidth=1.8, label="arrives")
ax.barh(jobs, starts - arrivals, 0.2, arrivals, color=GREY, label="waits")
for chosen, color, label in ((~critical, BLUE, "is served"), (critical, ORANGE, "is critical")):
    ax.barh(jobs[chosen], schedule.services[chosen], 0.55, starts[chosen], color=color, label=label)
ax.set(xlabel="time", ylabel="job", yticks=jobs, xlim=(-0.1, 5.6), ylim=(6.6, -1.3))
ax.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper center", ncols=4, frameon=False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
