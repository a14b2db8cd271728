import pytest
import torch
import torchvision.transforms.v2.functional as vision

from fsl_plugins.data import Preprocess
from fsl_plugins.data.augment import ColorJitter, RandomAffine, RandomResizedCrop, TemporalCrop
from fsl_plugins.data.preprocess import Pipeline

SPATIAL = [
    dict(type="RandomResizedCrop"),
    dict(type="RandomAffine", degrees=20, zoom=0.1, shift=0.1),
    dict(type="RandomFlip"),
    dict(type="ColorJitter"),
]
INPUT = Preprocess(frames=8, size=16, margin=1.25, mean=[0.5] * 3, std=[0.25] * 3)


@pytest.mark.parametrize("step", SPATIAL, ids=lambda step: step["type"])
def test_one_draw_a_clip(step):
    pipeline = Pipeline(INPUT, [step])
    assert pipeline.decoding.shape == (8, 20, 20, 3)
    x = pipeline(torch.randint(256, (20, 20, 3), dtype=torch.uint8).expand(12, 8, 20, 20, 3))
    assert x.shape == (12, *INPUT.shape)
    torch.testing.assert_close(x, x[:, :, :1].expand_as(x))  # identical frames stay identical
    assert not torch.allclose(x, x[:1].expand_as(x))  # and identical clips do not


def test_without_augmentation_pixels_are_only_normalised():
    clips = torch.randint(256, (2, 8, 16, 16, 3), dtype=torch.uint8)
    torch.testing.assert_close(Pipeline(INPUT)(clips), (clips.movedim(-1, 1) / 255 - 0.5) * 4)


@pytest.mark.parametrize("step", [RandomResizedCrop(16, (1, 1), ratio=1), RandomAffine()])
def test_a_warp_of_no_strength_changes_nothing(step):
    x = torch.rand(2, 3, 2, 16, 16)
    torch.testing.assert_close(step(x), x)


def test_a_crop_of_a_quarter_spans_half_of_the_width():
    ramp = ((torch.arange(64) + 0.5) / 64).expand(50, 1, 1, 64, 64)
    row = RandomResizedCrop(32, (0.25, 0.25), ratio=1)(ramp)[:, 0, 0, 0]
    torch.testing.assert_close(row[:, -1] - row[:, 0], torch.full((50,), 31 / 64))
    assert row[:, 0].std() > 0.1


def test_colour_jitter_is_torchvisions():
    jitter, image = ColorJitter(), torch.rand(3, 8, 8)
    jitter.low = jitter.high = 1.3
    wanted = vision.adjust_contrast(vision.adjust_brightness(image, 1.3), 1.3)
    found = jitter(image[None, :, None])[0, :, 0]
    torch.testing.assert_close(found, vision.adjust_saturation(wanted, 1.3), atol=1e-3, rtol=0)


def test_a_temporal_crop_keeps_frames_in_order():
    assert Pipeline(INPUT, [dict(type="TemporalCrop")]).decoding.frames == 16
    frames = TemporalCrop(8)(torch.arange(16.0).view(1, 1, 16, 1, 1).expand(40, 1, 16, 1, 1))
    frames = frames.flatten(1)
    assert frames.shape == (40, 8) and (frames.diff() > 0).all() and len(frames[:, 0].unique()) > 1
