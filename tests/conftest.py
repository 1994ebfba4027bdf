from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Finds a file of reference data that is kept beside the checkout, or skips the test."""

    def find(name):
        path = Path(__file__).parents[2] / "shared" / name
        if not path.exists():
            pytest.skip(f"the reference file {name} is not beside the checkout")
        return path

    return find
