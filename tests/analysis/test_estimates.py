import numpy as np

from opscope._analysis.estimates import from_totals
from opscope._profile.stats import Histogram, make_stats


def test_a_histogram_without_its_extremes_gives_the_mean():
    """A damaged file can hold this, and it has no percentiles."""
    histogram = Histogram(np.array([20]), np.array([4]))
    assert from_totals(make_stats(4, 80, histogram=histogram)) == (20, 0)
