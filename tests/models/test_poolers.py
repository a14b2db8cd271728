import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fsl_plugins.registry import POOLERS

ORDERLESS = [
    dict(type="AveragePooler"),
    dict(type="AveragePooler", power_norm=True),
    dict(type="MaxPooler"),
    dict(type="SecondOrderPooler"),
    dict(type="SecondOrderPooler", power_norm=False),
    dict(type="BDCPooler"),
]
# Two channels at two positions: the fibres (1, 2) and (3, 0).
TWO_FIBRES = torch.tensor([[1.0, 3.0], [2.0, 0.0]]).view(1, 2, 1, 1, 2)


@pytest.mark.parametrize("settings", ORDERLESS, ids=str)
@given(order=st.permutations(range(24)))
def test_order_of_positions_is_ignored(settings, order):
    x = torch.rand(2, 40, 2, 3, 4, generator=torch.Generator().manual_seed(0))
    pooler = POOLERS.build(settings, in_shape=x.shape[1:])
    shuffled = x.flatten(2)[..., order].view_as(x)
    torch.testing.assert_close(pooler(shuffled), pooler(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (dict(type="AveragePooler"), [2, 1]),
        (dict(type="MaxPooler"), [3, 2]),
        (dict(type="AveragePooler", power_norm=True, sigma=3), [math.tanh(1), math.tanh(0.5)]),
        (dict(type="SecondOrderPooler", power_norm=False), [5 / 7, 1 / 7, 1 / 7, 2 / 7]),
        (dict(type="SecondOrderPooler", sigma=14), [math.tanh(n) for n in (5, 1, 1, 2)]),
        # The channels are sqrt(10) apart, the temperature is 1/4, and centring halves it.
        (dict(type="BDCPooler"), [-(10**0.5) / 4, 10**0.5 / 4, -(10**0.5) / 4]),
    ],
    ids=str,
)
def test_worked_case(settings, expected):
    pooled = POOLERS.build(settings, in_shape=TWO_FIBRES.shape[1:])(TWO_FIBRES)
    assert pooled.flatten().tolist() == pytest.approx(expected, abs=2e-3)


def test_flat_attention_leaves_second_order_pooling_unchanged():
    pooler, x = POOLERS.build(dict(type="SecondOrderPooler")), torch.rand(2, 64, 2, 3, 3)
    torch.testing.assert_close(pooler(1.7 * x), pooler(x))


def test_an_empty_map_pools_to_zero():
    pooled = POOLERS.build(dict(type="SecondOrderPooler"))(torch.zeros(1, 4, 1, 2, 2))
    assert not pooled.any()
