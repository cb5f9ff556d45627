import pytest

from seeded import seeded


@pytest.fixture
def seeded_noise(request):
    with seeded(request.node.nodeid):
        yield
