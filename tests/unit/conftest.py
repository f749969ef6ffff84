import pytest

from unit.processes import Runner


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    """One warm runner for a test module, whose `PIPELINE` is the bundle."""
    with Runner(tmp_path_factory.mktemp("runner"), request.module.PIPELINE) as started:
        yield started
