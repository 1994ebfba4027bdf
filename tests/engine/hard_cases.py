"""Sixteen cases that break scaled arithmetic or chunking, with answers from 50-digit arithmetic.

In the JSON file, `why` says what a case breaks. Its rows are the `runs` of [value, count], which
`repeat` so many times. `filtered` and `smoothed` hold a few rows of the answers.
"""

import json
from pathlib import Path

import numpy as np

import markovia as mk

CASES = json.loads(Path(__file__).with_suffix(".json").read_text())


def build(case):
    """The model and the rows."""
    fields = dict(case["emission"])
    family = getattr(mk, fields.pop("family").capitalize())
    model = mk.HMM(case["initial"], case["transition"], family(**fields))
    width = np.shape(fields["means"])[1:] if "means" in fields else ()
    values = [np.full(width, np.array(value, float)) for value, _ in case["runs"]]
    rows = np.repeat(values, [count for _, count in case["runs"]], 0)
    return model, np.concatenate([rows] * case.get("repeat", 1))


def hard_cases():
    for case in CASES:
        yield case, *build(case)
