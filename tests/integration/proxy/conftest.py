import pytest

from harness import STANDARD_TABLE, Lab
from harness.proxy import Proxy
from tests.integration.proxy.shop import Shop


@pytest.fixture
def fleet(lab):
    """The standard fleet, whose moves do not linger."""
    fleet = lab.standard_fleet()
    fleet.set(double_read_window="0")
    return fleet


@pytest.fixture
def proxy(fleet):
    return Proxy(fleet)


@pytest.fixture
def whole(lab):
    """One database with all the rows of the standard fleet."""
    database = lab.database()
    database.sql(f"""{STANDARD_TABLE}; INSERT INTO t SELECT k, id, md5(k || ' ' || id)
                     FROM generate_series(1, 5) id, generate_series(0, 299) k""")
    return database


@pytest.fixture(scope="module")
def shop():
    with Lab() as lab:
        yield Shop(lab)
