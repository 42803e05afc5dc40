"""The crops that a teacher answers for its student, and how many images a student lacks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from cidatf.commands.distill import images_needed
from cidatf.learn.student.views import boxes
from cidatf.recipes import STUDENT


@given(st.floats(0.1, 1), st.integers(0, 99))
def test_crops_lie_within_the_image_and_some_are_mirrored(least_area, seed):
    found = boxes(200, least_area, np.random.default_rng(seed))
    top, left, bottom, right = found.T
    assert found.min() >= 0 and found.max() <= 1 and (top < bottom).all()
    assert 60 < (right < left).sum() < 140
    assert (abs(right - left) * (bottom - top)).min() >= 0.999 * least_area / np.exp(0.3)


@pytest.mark.parametrize("differing", [0, 0.03, 0.08])
def test_the_images_asked_for_bound_the_loss_and_half_of_them_do_not(differing):
    def bound(more):
        factor = 1 + more / 300
        checked = round(60 * factor)
        count = round(checked * differing * factor**-STUDENT.learning_power)
        return binomtest(count, checked, alternative="less").proportion_ci(0.95).high

    needed = images_needed(300, 60, differing, 0.03)
    assert bound(1.1 * needed) <= 0.0315 and bound(needed / 2) > 0.03


def test_a_student_within_its_margin_needs_no_image_and_a_hopeless_one_gets_no_number():
    assert images_needed(1000, 200, 0, 0.03) == 0
    assert images_needed(1000, 200, 0.6, 0.03) is None
