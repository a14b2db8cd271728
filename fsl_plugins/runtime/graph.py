"""Replaying a function as a CUDA graph: one launch instead of hundreds."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

WARM_UP_CALLS = 3


class Replayed:
    """Calls `function` as it is a few times, then captures it and replays the capture.

    The first calls are real ones: they compile, tune and create the optimizer's state. Capturing
    executes nothing. So no call is wasted, and there is no state to put back.

    `function` must take tensors of fixed shapes, never wait for the GPU, and read everything
    that changes from tensors that stay where they are.
    """

    def __init__(self, function: Callable[[Sequence[Tensor]], Tensor]) -> None:
        self.function, self.calls = function, 0
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """The function's result, which the next call overwrites."""
        self.calls += 1
        if self.calls <= WARM_UP_CALLS:
            # Autograd remembers streams, so warm up on the one that will be captured.
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                output = self.function(inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return output
        if self.calls == WARM_UP_CALLS + 1:
            self.inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.output = self.function(self.inputs)
        for fixed, tensor in zip(self.inputs, inputs, strict=True):
            fixed.copy_(tensor)
        self.graph.replay()
        return self.output
