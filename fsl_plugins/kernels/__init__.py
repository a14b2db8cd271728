"""Fast equivalents of convolution, batch normalisation, ReLU and max pooling."""

from .blocks import conv_block, norm_relu_pool
from .support import triton_works
from .twice import batch_norm_twice, conv2d_twice

__all__ = ["batch_norm_twice", "conv2d_twice", "conv_block", "norm_relu_pool", "triton_works"]
