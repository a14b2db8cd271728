"""Our heads beside easyfsl's, on the same features."""

import pytest
import torch
from easyfsl import methods

from fsl_plugins.registry import HEADS


def both(peer, settings, shot, **peer_settings):
    centres, labels = torch.randn(5, 32), torch.arange(5).repeat(shot)
    support = centres[labels] + 1.5 * torch.randn(5 * shot, 32)
    query = centres.repeat(15, 1) + 1.5 * torch.randn(75, 32)
    theirs = peer(**peer_settings)
    theirs.process_support_set(support, labels)
    ours = HEADS.build(settings, in_shape=(32,))(support[None], labels[None], query[None], 5)
    return ours[0], theirs(query)


@pytest.mark.parametrize("shot", [1, 5])
def test_protonet_differs_only_by_the_square(shot):
    ours, theirs = both(methods.PrototypicalNetworks, dict(type="ProtoHead"), shot)
    torch.testing.assert_close(ours, -theirs.square(), atol=1e-3, rtol=1e-4)


def test_simpleshot_agrees_at_one_shot():
    settings = dict(type="SimpleShotHead", norm="L2N")
    ours, cosines = both(methods.SimpleShot, settings, 1, feature_normalization=2)
    torch.testing.assert_close(ours, 2 * cosines - 2)


def test_simpleshot_at_five_shots_differs_by_the_prototypes_lengths():
    settings = dict(type="SimpleShotHead", norm="L2N")
    ours, cosines = both(methods.SimpleShot, settings, 5, feature_normalization=2)
    for own, cosine in zip(ours.T, cosines.T, strict=True):  # -|q - p|^2 = 2 |p| cos - |p|^2 - 1
        assert torch.corrcoef(torch.stack([own, cosine]))[0, 1] > 0.99999


class Unrectified(methods.LaplacianShot):
    def rectify_prototypes(self, query_features):
        """easyfsl weighs the points otherwise than the authors do."""


@pytest.mark.parametrize("shot", [1, 5])
def test_laplacianshot_agrees_without_rectification(shot):
    settings = dict(type="LaplacianShotHead", norm="L2N", strength=0.7, rectify=False)
    ours, theirs = both(Unrectified, settings, shot, feature_normalization=2)
    torch.testing.assert_close(ours.softmax(1), theirs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("shot", [1, 5])
def test_tim_agrees_with_easyfsls_settings(shot):
    settings = dict(type="TIMHead", cosine=True, steps=50, rate=1e-3, temperature=10, fit=1)
    ours, theirs = both(methods.TIM, settings, shot, feature_normalization=2, fine_tuning_lr=1e-3)
    torch.testing.assert_close(ours, 10 * theirs, atol=2e-3, rtol=0)
