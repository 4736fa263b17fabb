import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import maskers

from wattshed.protocol.masking import real_numbers


@given(st.integers(0, 2**16), st.integers(2, 12))
def test_masks_cancel_in_the_whole_sum_and_in_no_part_of_it(seed, size):
    rng, (members, keys) = np.random.default_rng(seed), maskers(size)
    answers = rng.normal(0, 1000, (size, 3, 4))
    sent = [m.masked({"x": a}, keys, b"1")["x"] for m, a in zip(members, answers, strict=True)]

    def opened(chosen):
        return real_numbers(np.sum([sent[n] for n in chosen], axis=0))

    np.testing.assert_allclose(opened(range(size)), answers.sum(0), atol=1e-5)
    some = rng.permutation(size)[: rng.integers(1, size)]
    assert np.abs(opened(some) - answers[some].sum(0)).min() > 1e4


def test_no_mask_serves_two_questions_or_two_groups():
    members, keys = maskers(9)
    asked = [(keys, b"1"), (keys, b"2"), (np.delete(keys, 4, 0), b"1")]
    assert len({members[0].masked({"x": np.zeros(1)}, *one)["x"][0] for one in asked}) == 3


def test_an_answer_that_would_overflow_the_sum_is_not_sent():
    members, keys = maskers(3)
    with pytest.raises(ValueError, match="too large"):
        members[0].masked({"x": np.array([1e12])}, keys, b"1")
