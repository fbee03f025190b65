import math

import pytest

from dpconf.accounting.search import Probe, least_passing

SLACK = 3e-4


@pytest.mark.parametrize("slope", [-0.5, -4, -8, -30])
def test_a_search_that_starts_near_the_answer_corrects_a_wrong_slope(slope):
    tried = []

    def test(value):
        tried.append(value)
        excess = slope * math.log(value / 2)
        return Probe(excess <= 0, excess, SLACK)

    found = least_passing(test, 2 * math.exp(0.002 / slope), 0.53 * slope)
    assert -SLACK <= slope * math.log(found.value / 2) <= 0
    assert len(tried) <= 3
