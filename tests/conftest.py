import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """A folder with real output folders of upstream's simulator: good ones (captures/), and with bugs (planted/)."""
    if not os.environ.get("SIMPLER_NB_CORPUS"):
        pytest.skip("SIMPLER_NB_CORPUS is not set")
    return Path(os.environ["SIMPLER_NB_CORPUS"])
