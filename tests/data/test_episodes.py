from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fsl_plugins import InputError
from fsl_plugins.data.episodes import BatchSampler, EpisodeSampler, Protocol
from fsl_plugins.data.hashing import choose, hashed
from samples import subset_of


def test_the_hash_is_splitmix64():
    assert hashed(0)[0] == 0xE220A8397B1DCDAF >> 1  # its published first output for seed 0


def test_every_ordered_choice_is_equally_likely():
    counts = Counter(map(tuple, choose(hashed(np.arange(30_000)), 5, 3).tolist()))
    assert len(counts) == 60 and chisquare(list(counts.values())).pvalue > 0.001


@given(st.integers(2, 4), st.integers(1, 3), st.integers(1, 3), st.integers(0, 10**6), st.data())
def test_episodes_are_well_formed(way, shot, query, seed, data):
    counts = data.draw(st.lists(st.integers(shot + query, 9), min_size=way, max_size=6))
    subset, protocol = subset_of(counts), Protocol(way, shot, query)
    for episode in EpisodeSampler(subset, protocol, seed, "s").draw(np.arange(5)):
        assert len(set(episode)) == way * (shot + query)
        pairs = set(zip(protocol.labels(), subset.labels[episode], strict=True))
        assert len(pairs) == len({label for _, label in pairs}) == way


def test_an_episode_depends_only_on_its_seed_and_number():
    def draw(seed, numbers):
        sampler = EpisodeSampler(subset_of([9] * 8), Protocol(3, 2, 2), seed, "s")
        return sampler.draw(np.array(numbers)).tolist()

    assert draw(0, [10**9]) == draw(0, [5, 10**9])[1:] != draw(1, [10**9])


def test_shots_share_their_queries():
    one, five = (
        EpisodeSampler(subset_of([20] * 8), Protocol(5, shot, 3), 0, "s").draw(np.arange(4))
        for shot in (1, 5)
    )
    assert np.array_equal(one[:, 5:], five[:, 25:])


def test_groups_stay_on_one_side():
    subset = subset_of([32] * 6, group=lambda label, index: f"performer{index % 8}")
    for episode in EpisodeSampler(subset, Protocol(5, 5, 5), 0, "s").draw(np.arange(30)):
        groups = [subset.examples[index].group for index in episode]
        assert set(groups[:25]).isdisjoint(groups[25:])


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (subset_of([20] * 3), "need 5 classes, but the test split has 3"),
        (subset_of([20, 4, 20, 20, 20]), r"need 8 examples a class .* 'c01' has 4"),
        (subset_of([20] * 5, group=lambda label, index: "one"), "different groups of c00"),
    ],
)
def test_too_little_data_is_refused_by_name(subset, message):
    with pytest.raises(InputError, match=message):
        EpisodeSampler(subset, Protocol(5, 5, 3), 0, "s")


def test_an_episode_beyond_the_limit_is_refused():
    with pytest.raises(InputError, match="limit of 100,000"):
        Protocol(1000, 100, 1)


def test_batches_cover_each_epoch_in_a_new_order():
    first, second = BatchSampler(subset_of([6, 6]), 4, 0, "s").draw(np.arange(6)).reshape(2, 12)
    assert sorted(first) == sorted(second) == list(range(12)) and list(first) != list(second)
