from itertools import combinations
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from fsl_plugins import InputError
from fsl_plugins.models import Encoding
from fsl_plugins.models.losses import Alignment, Pass
from fsl_plugins.registry import SELF_SUPERVISIONS
from samples import learner_of

TASKS = ["Rotation", "SpatialJigsaw", "TemporalJigsaw"]


def task_of(name, steps=5):
    return SELF_SUPERVISIONS.build(dict(type=name), map_shape=(64, steps, 8, 8))


def alignment_loss(task, attend, slack=0.0):
    draw = torch.arange(task.count)
    clips = torch.rand(task.count, 3, 20, 32, 32)
    before, after = (Encoding(x, x, {"gate": attend(x)}) for x in (clips, task.apply(clips, draw)))
    encoder = SimpleNamespace(gate_shapes={"gate": before.attention["gate"].shape[1:]})
    return Alignment(encoder, task, slack=slack)(Pass({}, None, before, after, draw)).item()


def local_maximum(x):
    """Equivariant: each cell of the map depends on its own cell of the clip alone."""
    return F.avg_pool3d(x, 4).amax(1, keepdim=True)


@pytest.mark.parametrize("name", TASKS)
def test_alignment_is_zero_for_equivariant_attention(name):
    assert alignment_loss(task_of(name), local_maximum) == pytest.approx(0, abs=1e-12)
    assert alignment_loss(task_of(name), local_maximum, slack=0.5) == pytest.approx(0.25)


@pytest.mark.parametrize("name", TASKS)
def test_alignment_is_not_zero_for_attention_that_stays_put(name):
    fixed = torch.rand(1, 1, 5, 8, 8)
    assert alignment_loss(task_of(name), lambda x: fixed.expand(len(x), -1, -1, -1, -1)) > 0.05


def test_rotation_worked_case():
    x = torch.tensor([[1.0, 2], [3, 4]]).expand(2, 1, 1, 2, 2)
    turned = task_of("Rotation").apply(x, torch.tensor([1, 2]))
    assert turned.flatten(1).tolist() == [[2, 4, 1, 3], [4, 3, 2, 1]]


def test_temporal_jigsaw_keeps_runs_of_four_frames_in_order():
    task = task_of("TemporalJigsaw")
    frames = torch.arange(20.0).view(1, 1, 20, 1, 1).expand(10, 1, 20, 1, 1)
    shuffled = task.apply(frames, torch.arange(10)).view(10, 5, 4)
    assert torch.equal(shuffled, 4.0 * torch.tensor(task.orders)[..., None] + torch.arange(4))


@pytest.mark.parametrize("name", TASKS[1:])
def test_jigsaws_have_ten_distant_patterns_from_the_identity(name):
    orders = task_of(name).orders
    assert len(orders) == 10 and orders[0] == sorted(orders[0])
    gaps = [sum(a != b for a, b in zip(*pair, strict=True)) for pair in combinations(orders, 2)]
    assert min(gaps) >= 2 and sum(gaps) / len(gaps) > 0.75 * len(orders[0])


def test_odd_sides_keep_their_middle():
    x = torch.rand(1, 1, 1, 5, 5).expand(10, 1, 1, 5, 5)
    moved = task_of("SpatialJigsaw").apply(x, torch.arange(10))
    assert torch.equal(moved[..., 2, :], x[..., 2, :])
    assert torch.equal(moved.flatten(1).sort().values, x.flatten(1).sort().values)


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        ("ssa_rot", {"model.self_supervision.type": "TemporalJigsaw"}, "varies in time"),
        ("tsa", {"model.self_supervision.type": "Rotation"}, "varies in space"),
        ("ss_rot", {"model.self_supervision": None}, "needs a task"),
        ("ss_rot", {"model.losses": None}, "does nothing"),
        ("sosn", {"model.head.type": "FRNHead"}, "takes map features"),
        ("sa", {"model.encoder.attention.spatial.after": 9}, "stages 1 to 4"),
    ],
)
def test_senseless_combinations_are_refused(config, changes, message):
    with pytest.raises(InputError, match=message):
        learner_of(f"arn/{config}_hmdb", **changes)
