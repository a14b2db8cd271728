"""Model-agnostic meta-learning (Finn et al., 2017)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from ...batch import Batch
from ...errors import InputError
from ...registry import LEARNERS
from ..encoders import Encoding
from ..heads import Head
from ..losses import Assessment
from .episodic import Learner

Weights = dict[str, Tensor]


class _Linear(Head):
    """MAML's last layer. It knows the support set only through its adapted weights."""

    def __init__(self, width: int, way: int, floats_a_clip: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(way, width).uniform_(-1, 1) / math.sqrt(width))
        self.bias = nn.Parameter(torch.zeros(way))
        self.floats_a_clip = floats_a_clip

    def footprint(self, support: int, queries: int, way: int, width: int) -> int:
        return (support + queries) * self.floats_a_clip


class _EpisodeStatistics(TorchFunctionMode):
    """Makes any backbone's batch norm take its statistics from the first clips of the batch.

    Stored statistics suit no adapted weights, and the whole batch's would let queries influence
    each other. Frozen layers keep theirs.
    """

    def __init__(self, leading: int, clips: int, frozen: Sequence[Tensor]) -> None:
        super().__init__()
        self.leading, self.clips, self.frozen = leading, clips, frozen

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not F.batch_norm or any(args[1] is mean for mean in self.frozen):
            return func(*args, **(kwargs or {}))
        x, weight, bias, eps = args[0], kwargs["weight"], kwargs["bias"], kwargs["eps"]
        if self.leading == self.clips:
            return F.batch_norm(x.float(), None, None, weight, bias, training=True, eps=eps)
        x = x.float().movedim(1, -1)
        first = x[: len(x) * self.leading // self.clips]
        variance, mean = torch.var_mean(first, tuple(range(x.ndim - 1)), correction=0)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        return torch.addcmul((0 if bias is None else bias) - mean * scale, x, scale).movedim(-1, 1)


@LEARNERS.register_module()
class MAML(Learner):
    """Adapts the backbone and a linear layer to each support set by gradient descent.

    All episodes of a batch adapt at once. Attention and RAP's policy learn, but are not adapted.

    Args:
        way: The number of classes, which cannot change afterwards (given by the builder).
        steps, rate: The inner loop's steps and learning rate.
        test_steps: Its steps in testing, if they differ.
        first_order: Do not differentiate through the inner gradients.
        transductive: Normalise queries by their own statistics, as the published code does.
    """

    functional = True

    def __init__(
        self,
        encoder: dict,
        pooler: dict,
        way: int,
        steps: int = 5,
        rate: float = 0.01,
        test_steps: int | None = None,
        first_order: bool = False,
        transductive: bool = False,
        losses: dict | None = None,
        *,
        in_shape: tuple[int, ...],
    ) -> None:
        super().__init__(encoder, pooler, dict(type="ProtoHead"), losses=losses, in_shape=in_shape)
        self.way, self.steps, self.rate = way, steps, float(rate)
        self.test_steps, self.first_order = test_steps or steps, first_order
        floats = sum(map(math.prod, self.encoder.shapes))
        self.head = _Linear(math.prod(self.feature_shape), way, floats)
        self.head.transductive = transductive
        self.train()

    def train(self, mode: bool = True) -> "MAML":
        super().train(mode)
        for part in self.modules():
            if isinstance(part, _BatchNorm):
                part.eval()  # nothing may be written to a buffer under `torch.func`
        return self

    def embed(self, clips: Tensor) -> Tensor:
        """The clips themselves: no feature is known before the support set is."""
        return clips

    def classify(self, support: Tensor, labels: Tensor, query: Tensor, way: int) -> Tensor:
        return self._run(support, labels, query, way)[0]

    def assess(self, batch: Batch, encoding: Encoding | None = None) -> Assessment:
        """The loss after adaptation, and the encoding of the queries."""
        logits, last, maps, log_probs = self._run(*batch.episodes(batch.clips))
        *earlier, final = (encoded.flatten(0, 1) for encoded in maps)
        logs = log_probs[0].flatten(0, 1) if log_probs else None

        def logits_of(encoded: Tensor) -> Tensor:
            features = self.pooler(encoded).flatten(1).unflatten(0, logits.shape[:2])
            return features @ last["weight"].mT + last["bias"][:, None]

        encoding = Encoding(final, final, {}, logs, tuple(earlier))
        return Assessment(self.batch_loss(batch, logits), encoding, logits_of)

    def _run(self, support: Tensor, labels: Tensor, query: Tensor, way: int) -> tuple:
        if way != self.way:
            raise InputError(f"This MAML model tells {self.way} classes apart, not {way}.")
        # Fused attention has no second derivative.
        with sdpa_kernel(SDPBackend.MATH):
            return vmap(self._episode, randomness="different")(support, labels, query)

    def _episode(self, support: Tensor, labels: Tensor, query: Tensor) -> tuple:
        """One episode -> the queries' logits, the last layer, each step's map, any log-density."""
        named = self.encoder.backbone.named_parameters("backbone")
        body = {name: weight for name, weight in named if weight.requires_grad}
        last = dict(self.head.named_parameters())

        def support_loss(body: Weights, last: Weights) -> Tensor:
            return F.cross_entropy(self._logits(last, self._encode(body, support).map), labels)

        for _ in range(self.steps if self.training else self.test_steps):
            gradients = grad(support_loss, argnums=(0, 1))(body, last)
            body, last = map(self._descend, (body, last), gradients)

        if self.transductive:
            encoding = self._encode(body, query)
        else:
            encoding = self._encode(body, torch.cat([support, query]), len(support))
        own = slice(-len(query), None)
        maps = [encoded[own] for encoded in (*encoding.earlier, encoding.map)]
        log_probs = [] if encoding.log_probs is None else [encoding.log_probs[own]]
        return self._logits(last, maps[-1]), last, maps, log_probs

    def _descend(self, weights: Weights, gradients: Weights) -> Weights:
        cut = Tensor.detach if self.first_order else lambda gradient: gradient
        return {name: weights[name] - self.rate * cut(gradients[name]) for name in weights}

    def _encode(self, body: Weights, clips: Tensor, leading: int | None = None) -> Encoding:
        stages = list(self.encoder.backbone.stages)[: self.encoder.backbone.frozen]
        frozen = [buffer for stage in stages for buffer in stage.buffers()]
        with _EpisodeStatistics(leading or len(clips), len(clips), frozen):
            return functional_call(self.encoder, body, (clips,))

    def _logits(self, last: Weights, encoded: Tensor) -> Tensor:
        return F.linear(self.pooler(encoded).flatten(1), last["weight"], last["bias"])
