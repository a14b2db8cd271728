import pytest
import torch
import torch.nn.functional as F

from fsl_plugins.kernels import batch_norm_twice, conv2d_twice


@pytest.mark.parametrize(("stride", "padding", "groups"), [(1, 1, 1), (2, 0, 1), (2, 1, 2)])
def test_first_and_second_derivatives(stride, padding, groups):
    shapes = (2, 4, 5, 6), (2, 4 // groups, 3, 3), (2,)
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    settings = (stride, stride), (padding, padding), (1, 1), groups

    def convolve(*operands):
        return conv2d_twice(*operands, *settings)

    torch.testing.assert_close(convolve(*operands), F.conv2d(*operands, *settings))
    assert torch.autograd.gradcheck(convolve, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(convolve, operands, fast_mode=True)


@pytest.mark.parametrize("shape", [(6, 3), (3, 4, 5, 2), (2, 3, 2, 2, 3)])
def test_batch_norms_first_and_second_derivatives(shape):
    shapes = shape, shape[1:2], shape[1:2]
    operands = [torch.randn(own, dtype=torch.float64, requires_grad=True) for own in shapes]

    def norm(*operands):
        return batch_norm_twice(*operands, 1e-5)

    wanted = F.batch_norm(operands[0], None, None, *operands[1:], training=True)
    torch.testing.assert_close(norm(*operands), wanted)
    assert torch.autograd.gradcheck(norm, operands)
    assert torch.autograd.gradgradcheck(norm, operands)
