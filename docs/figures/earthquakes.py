"""Draws earthquakes.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import markovia as mk

HERE = Path(__file__)

table = HERE.parents[2] / "examples" / "earthquakes.csv"
years, counts = np.loadtxt(table, delimiter=",", skiprows=1, unpack=True)
fit = mk.fit(counts, mk.Poisson, n_states=3)

figure, (top, bottom) = plt.subplots(
    2, figsize=(8, 4), height_ratios=[3, 1], sharex=True, layout="constrained"
)
mk.plot.states(fit, counts, times=years, ax=top)
mk.plot.probabilities(fit, counts, times=years, ax=bottom)
top.set_ylabel("major earthquakes in a year")
bottom.set_ylabel("probability")
bottom.get_legend().remove()
figure.align_ylabels()
figure.savefig(HERE.with_suffix(".png"), dpi=130)
