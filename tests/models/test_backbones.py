import contextlib
import os

import numpy as np
import pytest
import timm
import torch
from mmengine.logging import HistoryBuffer
from safetensors.torch import save_file

from fsl_plugins import InputError, load_model, train
from fsl_plugins.models.backbones.mmaction_models import import_backbones, read_backbone_weights
from fsl_plugins.registry import BACKBONES, ENCODERS
from samples import assert_same_weights, relative_error

SMALL_STEM = dict(small_stem=True)
MMACTION = ["ResNet3d", "ResNetTSM", "X3D", "ResNet2Plus1d"]


@pytest.mark.parametrize(
    ("name", "settings", "sides", "channels", "weights"),
    [
        ("Conv4", {}, [42, 21, 10, 5], 64, 113_088 - 4 * 64),  # published, less the unused biases
        ("Conv6", {}, [42, 21, 10, 5, 5, 5], 64, 187_200 - 6 * 64),
        ("Conv4", dict(pooled=2, unpadded=2), [41, 19, 19, 19], 64, 113_088 - 4 * 64),
        ("ResNet10", SMALL_STEM, [84, 42, 21, 11], 512, 4_898_112),
        ("ResNet12", {}, [42, 21, 10, 5], 640, 12_424_320),
        ("ResNet18", {}, [21, 11, 6, 3], 512, 11_176_512),
        ("DenseNet121", SMALL_STEM, [42, 21, 10, 10], 1024, 6_946_176),
        ("VGG16", {}, [42, 21, 10, 5, 2], 512, 14_723_136),
    ],
)
def test_sizes_at_84_pixels(name, settings, sides, channels, weights):
    config = dict(type="Encoder", backbone=dict(type=name, **settings))
    encoder = ENCODERS.build(config, in_shape=(3, 1, 84, 84))
    assert [shape[-1] for shape in encoder.shapes[1:]] == sides
    assert encoder.out_shape[0] == channels
    assert sum(weight.numel() for weight in encoder.parameters()) == weights


@pytest.mark.parametrize(("name", "stage"), [("test_resnet", 2), ("test_vit", 1)])
def test_pretrained_weights_survive_training(tiny_image, tmp_path, name, stage):
    source = timm.create_model(name).eval()
    for weight in source.parameters():
        weight.data += 0.01 * torch.randn_like(weight)
    save_file(source.state_dict(), file := str(tmp_path / "weights.safetensors"))
    changes = {
        "model.encoder.backbone": dict(type="Timm", name=name, weights=file),
        "model.encoder.attention": dict(gate=dict(type="SE", after=stage)),
        "model.encoder.frozen_stages": -1,
    }
    results = train("baselines/proto_conv4_cub", **tiny_image(size=160, cfg_options=changes))
    assert results["protocol"]["pretraining"] == [f"{name} (weights.safetensors)"]

    os.remove(file)  # noqa: PTH107
    model, x = load_model(tmp_path / "work/model.safetensors"), torch.randn(2, 3, 160, 160)
    assert tuple(model.preprocess.mean) == source.pretrained_cfg["mean"]
    wanted = source.forward_features(x)
    wanted = wanted.flatten(2) if wanted.ndim == 4 else wanted[:, 1:].mT
    assert relative_error(model.learner.encoder.backbone(x[:, :, None]).flatten(2), wanted) < 1e-5


def test_frozen_stages_stay_and_the_others_learn(tiny_image, tmp_path):
    changes = {"model.encoder.frozen_stages": 2, "model.head.scale": 0.01}
    stages = []
    for rate in (0, 0.1):
        changes["optim_wrapper.optimizer.lr"] = rate
        folder = tmp_path / str(rate)
        train("baselines/proto_conv4_cub", **tiny_image(work_dir=folder, cfg_options=changes))
        stages.append(load_model(folder / "model.safetensors").learner.encoder.backbone.stages)
    assert_same_weights(*(own[:2].state_dict() for own in stages))
    assert not stages[1][1].bn.running_mean.any()
    assert not torch.equal(*(own[2].conv.weight for own in stages))


@pytest.mark.parametrize("name", MMACTION)
def test_mmaction_backbones_train(tiny_video, name):
    pytest.importorskip("mmaction")
    changes = {"model.encoder.backbone.type": f"mmaction.{name}"}
    results = train("arn/proto_hmdb", **tiny_video(iters=3, cfg_options=changes))
    assert results["protocol"]["selected"]["step"] == 3


@pytest.mark.parametrize("name", MMACTION)
def test_mmaction_checkpoints_load(tmp_path, name):
    pytest.importorskip("mmaction")

    adapter = BACKBONES.get(f"mmaction.{name}")
    segments = dict(num_segments=4) if "TSM" in name else {}
    source = getattr(import_backbones(), name)(**adapter.defaults | segments)
    source.eval()
    weights = {f"backbone.{key}": value for key, value in source.state_dict().items()}
    hub = dict(log_scalars=dict(loss=HistoryBuffer([1.0], [1])), best=np.float64(0.5))
    saved = dict(state_dict=weights | {"cls_head.bias": torch.zeros(3)}, message_hub=hub)
    torch.save(saved, tmp_path / "epoch_1.pth")

    backbone, x = (
        adapter((3, 4, 32, 32), str(tmp_path / "epoch_1.pth")).eval(),
        torch.randn(1, 3, 4, 32, 32),
    )
    wanted = source(x[0].transpose(0, 1)).transpose(0, 1)[None] if segments else source(x)
    assert relative_error(backbone(x), wanted) < 1e-5


def test_a_checkpoint_of_another_depth_is_refused(tmp_path):
    pytest.importorskip("mmaction")
    torch.save(
        import_backbones().ResNetTSM(18, pretrained2d=False).state_dict(), tmp_path / "a.pth"
    )
    settings = dict(weights=str(tmp_path / "a.pth"), settings=dict(depth=34))
    with pytest.raises(InputError, match=r"missing: layer1\.2"):
        BACKBONES.build(dict(type="mmaction.ResNetTSM", **settings), in_shape=(3, 8, 32, 32))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(dict(state_dict={}, meta=Payload()), tmp_path / "hostile.pth")
    with contextlib.suppress(InputError):
        read_backbone_weights(str(tmp_path / "hostile.pth"))
    assert not (tmp_path / "ran").exists()
