import tempfile

import pytest

from tests.api.front_end import Kernel


@pytest.fixture(scope="module")
def kernel():
    with tempfile.TemporaryDirectory() as folder:
        started = Kernel(folder)
        yield started
        started.client.stop_channels()
        started.manager.shutdown_kernel(now=True)
