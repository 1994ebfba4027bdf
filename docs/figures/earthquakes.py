"""Draws earthquakes.png, model.png, forecast.png and residuals.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import markovia as mk

FOLDER = Path(__file__).parent

counts = pd.read_csv(FOLDER.parents[1] / "examples" / "earthquakes.csv", index_col="year")["count"]
selection = mk.select(counts, mk.Poisson, range(1, 5), criterion="aic")
fit = selection.best
plt.rcParams.update({"figure.constrained_layout.use": True, "savefig.dpi": 120})

figure, (top, bottom) = plt.subplots(2, figsize=(8, 4), height_ratios=[3, 1], sharex=True)
mk.plot.states(fit, counts, ax=top).set(xlabel="", ylabel="major earthquakes")
mk.plot.probabilities(fit, counts, ax=bottom).set(ylabel="probability")
bottom.get_legend().remove()
figure.align_ylabels()
figure.savefig(FOLDER / "earthquakes.png")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4))
mk.plot.densities(fit, counts, ax=left)
mk.plot.transitions(fit, ax=middle)
mk.plot.selection(selection, ax=right)
figure.savefig(FOLDER / "model.png")

mk.plot.forecast(fit, counts, steps=15)
plt.savefig(FOLDER / "forecast.png")

figure, row = plt.subplots(1, 3, figsize=(11, 3.2))
for kind, ax in zip(("qq", "acf", "time"), row, strict=True):
    mk.plot.residuals(fit, counts, kind=kind, ax=ax)
figure.savefig(FOLDER / "residuals.png")
