import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn


def plain_block(x, conv, norm, pool):
    max_pool = F.max_pool2d if x.ndim == 4 else F.max_pool3d
    return max_pool(norm(conv(x)).relu(), pool)


class Case:
    """A seeded input with its layers, and their comparison with the plain layers in float64."""

    def __init__(self, shape, pool, width=8, padding=1, training=True, device="cpu", **norm_args):
        torch.manual_seed(0)
        is_image = len(shape) == 4
        conv, norm = (nn.Conv2d, nn.BatchNorm2d) if is_image else (nn.Conv3d, nn.BatchNorm3d)
        layout = torch.channels_last if is_image else torch.channels_last_3d
        self.pool = pool
        self.x = (torch.randn(shape) + 0.5).to(device, memory_format=layout)
        self.conv = conv(shape[1], width, 3, padding=padding, bias=False)
        self.conv.to(device, memory_format=layout)
        self.norm = norm(width, **norm_args).train(training)
        with torch.no_grad():
            self.norm.weight.normal_()
            self.norm.weight[:2] = torch.tensor([-1.0, 0.0])
            self.norm.bias.normal_(0.5, 0.5)
            self.norm.bias[1] = 1
            if self.norm.track_running_stats:
                self.norm.running_mean.normal_(0, 0.3)
                self.norm.running_var.uniform_(0.5, 2)
        self.norm.to(device)

    def run(self, block, dtype=torch.float32, bf16=False):
        conv, norm = (copy.deepcopy(layer).to(dtype) for layer in (self.conv, self.norm))
        x = self.x.detach().to(dtype).requires_grad_(self.x.requires_grad)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=bf16):
            out = block(x, conv, norm, self.pool)
        results = {"out": out.detach(), **dict(norm.named_buffers())}
        if torch.is_grad_enabled():
            seeded = torch.Generator().manual_seed(1)
            out.backward(torch.randn(out.shape, generator=seeded).to(out))
            results |= {"filters": conv.weight.grad, "scale": norm.weight.grad}
            results |= {"shift": norm.bias.grad} | ({"x": x.grad} if x.requires_grad else {})
        return results

    def check(self, block, bf16=False, tolerance=1e-4):
        found, expected = self.run(block, bf16=bf16), self.run(plain_block, torch.float64)
        assert found["out"].dtype == (torch.bfloat16 if bf16 else torch.float32)
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            # Rounding to bf16 changes a few windows' winners, which gradients feel the most.
            is_gradient = name in ("filters", "scale", "shift", "x")
            limit = (0.15 if is_gradient else 0.01) if bf16 else tolerance
            assert found[name].shape == value.shape, name
            error = (found[name].double() - value).norm()
            assert error <= limit * value.double().norm(), name

    def check_refuses_second_order(self, block):
        out = block(self.x, self.conv, self.norm, self.pool)
        with pytest.raises(RuntimeError, match="differentiated twice"):
            torch.autograd.grad(out.sum(), self.conv.weight, create_graph=True)


@pytest.fixture
def make_case():
    return Case
