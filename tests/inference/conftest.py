import pytest

from markovia.inference import sampled_paths


@pytest.fixture(params=["in the engine", "from one filter"])
def either_way_of_drawing(request, monkeypatch):
    monkeypatch.setattr(sampled_paths, "_MANY", 1 if "filter" in request.param else 10**9)
