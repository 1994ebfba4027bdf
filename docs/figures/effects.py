"""Draws effects.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import markovia as mk

rng = np.random.default_rng(0)
diary = pd.DataFrame(
    {"warmth": rng.normal(12, 5, 800), "habitat": rng.choice(["heath", "wood"], 800)}
)
moves = mk.LogitTransition([[0, -4], [0, 0]], [[[0], [0.15]], [[-0.12], [0]]], ["warmth"])
chain = mk.HMM([1, 0], moves, mk.Poisson([1, 1]))
_, roams = chain.sample(800, covariates=diary[["warmth"]], rng=rng)
diary["steps"] = rng.poisson(1 + roams * np.where(diary["habitat"] == "wood", 5, 8))
data = mk.Sequences.from_frame(diary, "steps", covariates=["warmth", "habitat"])
family = mk.Poisson.family(rates="~ habitat + warmth")
fit = mk.fit(data, family, 2, transition=mk.LogitTransition.family("~ warmth"))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
mk.plot.transition_effect(fit, data, "warmth", ax=left)
mk.plot.stationary_effect(fit, data, "warmth", ax=middle)
mk.plot.parameter_effect(fit, data, "habitat", at={"warmth": 20}, ax=right)
figure.savefig(Path(__file__).with_name("effects.png"), dpi=120)
