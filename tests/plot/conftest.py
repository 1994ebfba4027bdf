import matplotlib
import pytest
from matplotlib.figure import Figure

matplotlib.use("Agg")


@pytest.fixture
def ax():
    """Axes that must be fit to render once the test has drawn on them."""
    figure = Figure((6, 3), dpi=30)
    yield figure.subplots()
    figure.draw_without_rendering()
