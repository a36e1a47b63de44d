"""Operators' tensors, and a run's live bytes, which come from the model's file."""

import numpy as np
import pytest

from opscope._profile.operator import attributes_of, weights_of
from tests.backends_under_test import MICRO
from tests.models import tflite_models as models
from tests.support import shared_data


def profile_of(model):
    session = MICRO.open(model)
    session.run({spec.name: np.ones(spec.shape, spec.dtype) for spec in session.inputs})
    return session.profile()


def test_weights_outputs_and_attributes():
    (small,) = (op for op in profile_of(models.pyramid()).operators if op.name == "small")
    assert [spec.shape for spec in weights_of(small)] == [(32, 1, 1, 32), (32,)]
    assert [(spec.name, spec.shape) for spec in small.outputs] == [("small", (1, 16, 16, 32))]
    assert (small.output_bytes, attributes_of(small)) == (32768, ("strides=2,2",))


def test_an_output_of_the_model_stays_live():
    (row,) = profile_of(models.early_result())._data.classes
    assert [call.live_bytes for call in row.described.calls.values()] == [1024, 2048, 3072, 3072]


@pytest.mark.parametrize("name", ["pyramid", "person_detect"])
def test_the_live_peak_is_what_the_runtime_has_planned(name):
    model = models.pyramid() if name == "pyramid" else shared_data(f"tflite/{name}.tflite")
    (row,) = profile_of(model)._data.classes
    assert row.described.peak_bytes == pytest.approx(row.described.arena_bytes, rel=0.05)
