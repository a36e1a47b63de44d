import pytest

from tests.backends_under_test import ONNX, installed


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    from tests.ship.shipping import NO_CLOUD

    installed(ONNX)
    for name, value in NO_CLOUD.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def shipping(folder, tmp_path):
    from tests.ship.shipping import Shipping

    return Shipping(folder, tmp_path)
