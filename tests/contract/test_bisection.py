"""Finding the part of a stack that can land."""

from hypothesis import given
from hypothesis import strategies as st

from keiyaku.contract.landing.bisection import passing_prefix


def bisect(size, passes):
    """The answer, and each size that was tried."""
    tried = []

    def record(count):
        tried.append(count)
        return passes(count)

    return passing_prefix(size, record), tried


def test_an_empty_stack_needs_no_run():
    assert bisect(0, lambda _: True) == (0, [])


def test_a_stack_that_passes_needs_one_run():
    assert bisect(64, lambda _: True) == (64, [64])


def test_all_that_lies_below_the_first_bad_member_lands():
    for culprit in range(1, 65):
        good, _ = bisect(64, lambda count, culprit=culprit: count < culprit)
        assert good == culprit - 1


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_only_a_prefix_that_was_seen_to_pass_is_reported_after_few_runs(outcomes):
    size = len(outcomes)
    good, tried = bisect(size, lambda count: outcomes[count - 1])
    if good:
        assert good in tried
        assert outcomes[good - 1]
    if good < size:
        assert good + 1 in tried
        assert not outcomes[good]
    assert len(set(tried)) == len(tried)
    assert len(tried) <= 1 + (size - 1).bit_length()
