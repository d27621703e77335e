import pytest
from drawn_take import Take


@pytest.fixture(scope="session")
def take():
    return Take()
