import pytest
import torch
from torch.distributions import Normal

from fsl_plugins import InputError
from fsl_plugins.batch import Batch
from fsl_plugins.data import Protocol
from fsl_plugins.models.losses import Pass
from samples import learner_of

SMALL = {"model.encoder.backbone": dict(type="Conv4", channels=8)}


def rap(config="proto_conv4_cub", **changes):
    return learner_of(f"rap/{config}", frames=1, size=16, **SMALL | changes)


def episode():
    labels = torch.from_numpy(Protocol(3, 1, 2).labels()).expand(2, -1)
    return Batch(torch.randn(18, 3, 1, 16, 16), labels, 3, 3)


def reward_loss(learner, batch):
    return learner.losses["reward"](Pass({"reward": batch}, learner.assess, None))


def test_reinforce_alone_finds_a_known_best_mask():
    learner = rap(**{"model.encoder.steps": 1, "model.losses.reward.baseline": True})
    encoder, clips = learner.encoder, torch.randn(64, 3, 1, 16, 16)
    best = torch.linspace(0.7, 1.3, 16).view(1, 1, 1, 4, 4)
    acted, density = [], encoder._log_density
    encoder._log_density = lambda action, mean: acted.append(action) or density(action, mean)
    adam = torch.optim.Adam(encoder.policy.parameters(), 0.01)

    def error():
        return (encoder.eval()(clips).attention["step1"] - best).abs().mean().item()

    before = error()
    for _ in range(150):
        log_probs = encoder.train()(clips).log_probs
        rewards = -(acted.pop() - best).square().flatten(1).sum(1, keepdim=True)
        adam.zero_grad()
        learner.losses["reward"].reinforce(log_probs, rewards).backward()
        adam.step()
    assert before > 0.15 and error() < 0.03


def test_the_log_density_is_the_gaussians():
    mean, action = torch.rand(2, 3, 1, 1, 4, 4)
    wanted = Normal(mean, 0.1).log_prob(action).sum((1, 2, 3, 4))
    torch.testing.assert_close(rap().encoder._log_density(action, mean), wanted)


@pytest.mark.parametrize(
    "host",
    ["proto_conv4_cub", "maml_conv4_cub", "laplacian_resnet18_mini", "negmargin_resnet18_cub"],
)
@pytest.mark.parametrize("per_image", [False, True])
def test_the_policy_gradient_is_not_zero_and_reaches_only_the_policy(host, per_image):
    learner = rap(host, **{"model.losses.reward.per_image": per_image, "model.encoder.steps": 2})
    reward_loss(learner, episode()).backward()
    assert learner.encoder.policy.decide[-1].weight.grad.abs().max() > 1e-3
    if "maml" not in host:  # there, even a detached state comes through shared statistics
        assert all(weight.grad is None for weight in learner.encoder.backbone.parameters())


def test_the_loss_is_the_papers():
    learner, batch = rap(), episode()
    torch.manual_seed(1)
    found = reward_loss(learner, batch)
    torch.manual_seed(1)
    encoding = learner.encoder(batch.clips)
    total = 0
    for step, encoded in enumerate([*encoding.earlier, encoding.map]):
        logits = learner.batch_logits(batch, encoded)
        for index, own in enumerate(encoding.log_probs[:, step].chunk(2)):
            total += own.sum() * -learner.head.loss(logits[index][None], batch.targets[:1])
    torch.testing.assert_close(found, -total / (18 * 5))


def test_the_released_mode_back_propagates_the_validation_loss():
    learner, batch = rap(**{"model.losses.reward.mode": "backprop"}), episode()
    weight, gradients = learner.encoder.backbone.stages[0].conv.weight, []
    for loss in (lambda: reward_loss(learner, batch)), (lambda: learner.assess(batch).loss):
        torch.manual_seed(1)
        gradients.append(torch.autograd.grad(loss(), weight)[0].flatten())
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9999


def test_the_front_and_the_policys_view_run_once():
    encoder, calls = rap().encoder, []
    parts = dict(front=encoder.backbone.stages[0], look=encoder.policy.look)
    for name, part in (parts | dict(back=encoder.backbone.stages[2])).items():
        part.register_forward_hook(lambda *_, name=name: calls.append(name))
    encoder(episode().clips)
    assert sorted(calls) == ["back"] * 6 + ["front", "look"]


def test_testing_takes_the_mean_action_which_starts_as_no_mask():
    encoder, clips = rap().encoder.eval(), episode().clips
    assert torch.equal(encoder(clips).map, encoder.backbone(clips))
    assert not torch.equal(encoder.train()(clips).map, encoder(clips).map)


@pytest.mark.parametrize("update", [True, False])
def test_the_config_says_whether_reward_data_updates_norm_statistics(update):
    learner = rap(**{"model.losses.reward.update_norm": update})
    reward_loss(learner, episode())
    assert bool(learner.encoder.backbone.stages[0].bn.running_mean.any()) == update


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.encoder.type": "Encoder"}, "needs a policy"),
        ({"model.encoder.after": 4}, "needs a stage after its cut"),
        ({"model.encoder.backbone": dict(type="Timm", name="test_vit")}, "of 1 stages"),
    ],
)
def test_senseless_combinations_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        rap(**changes)
