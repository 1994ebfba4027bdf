"""Draws rbf.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from markovia import rbf

STYLES = {"ols": ("#E69F00", "--"), "hybrid": ("#0072B2", "-"), "continuous": ("#000000", ":")}

x = np.linspace(0, 10, 120)
y = 2 * np.exp(-2 * (x - 2) ** 2) - np.exp(-((x - 6) ** 2) / 2) + np.exp(-8 * (x - 9) ** 2)
y += np.random.RandomState(0).normal(0, 0.05, 120)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(8, 3.2), width_ratios=[3, 2], layout="constrained"
)
left.plot(x, y, ".", color="#AAAAAA", markersize=5, label="data")
for method, (color, line) in STYLES.items():
    network = rbf.fit(x, y, method=method, max_nodes=3)
    left.plot(x, network.predict(x), color=color, linestyle=line, label=method)
    right.semilogy(rbf.fit(x, y, method=method, max_nodes=10).errors, color=color, linestyle=line)
left.set(xlabel="x", ylabel="y", title="Three nodes")
right.set(xlabel="nodes", ylabel="E", title="Training error")
left.legend(frameon=False, loc="upper center")
for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
