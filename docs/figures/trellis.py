"""Draws trellis.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt

import markovia as mk

weather = mk.HMM(
    initial=[0.63, 0.17, 0.20],
    transition=[[0.500, 0.375, 0.125], [0.250, 0.125, 0.625], [0.250, 0.375, 0.375]],
    emission=mk.Categorical(
        [[0.60, 0.20, 0.15, 0.05], [0.25, 0.25, 0.25, 0.25], [0.05, 0.10, 0.35, 0.50]],
        symbols=["dry", "dryish", "damp", "soggy"],
    ),
    states=["sunny", "cloudy", "rainy"],
)
mk.plot.trellis(weather, ["dry", "damp", "soggy"])
plt.savefig(Path(__file__).with_suffix(".png"), dpi=110)
