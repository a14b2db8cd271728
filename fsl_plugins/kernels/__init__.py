"""Fast equivalents of convolution, batch normalisation, ReLU and max pooling."""

from .blocks import conv_block, norm_relu_pool
from .support import triton_works

__all__ = ["conv_block", "norm_relu_pool", "triton_works"]
