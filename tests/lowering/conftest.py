import pytest


@pytest.fixture(autouse=True, scope="module")  # for the session, it would hide the scenes' cache from later tests
def private_build_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        yield
