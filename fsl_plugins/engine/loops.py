"""The Runner's loops."""

import math
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine.dist import all_reduce
from mmengine.runner import BaseLoop
from torch import Tensor, nn

from ..errors import InputError
from ..evaluation import Evaluator, Score, embed
from ..registry import LOOPS
from .norm_statistics import refresh_norm_statistics
from .step import Objective, Step

if TYPE_CHECKING:
    from .runner import FewShotRunner


@LOOPS.register_module()
class TrainLoop(BaseLoop):
    """Steps from `iter` to `max_iters`, validating on the way and at the end.

    Values stay on the device between logging steps: hooks get them as ``outputs`` at those
    steps, and None at the others.
    """

    epoch, max_epochs = 0, 1  # mmengine's hooks read these

    def __init__(self, runner: "FewShotRunner") -> None:
        # BaseLoop would take a dict for the config of a DataLoader.
        super().__init__(runner, MappingProxyType(runner.experiment.feeds()))
        self.settings = runner.experiment.config["train_cfg"]
        self.objective = Objective(runner.model, self.dataloader)
        self.iter, self.max_iters = 0, self.settings["max_iters"]
        # A short run logs more often, so that its curves have a shape.
        self.log_interval = min(self.settings["log_interval"], max(1, self.max_iters // 30))
        self.sums: Tensor | None = None
        self.summed = 0

    def run(self) -> nn.Module:
        runner, config = self.runner, self.runner.experiment.config
        self.step = Step(
            self.objective,
            runner.optim_wrapper,
            runner.speed,
            config["seed"],
            config["optim_wrapper"]["clip_grad"]["max_norm"],
            config["optim_wrapper"]["accumulative_counts"],
        )
        feed = self.dataloader["train"]
        if runner.model.fixed_features and not feed.pipeline.augment:
            every = np.arange(len(feed.subset))
            feed.features = embed(runner.model, feed.pipeline, feed.store, every)
        runner.model.train()
        runner.call_hook("before_train")
        while self.iter < self.max_iters:
            done, last = self.iter + 1, self.iter + 1 == self.max_iters
            validate = last or done % self.settings["val_interval"] == 0
            self.run_iter(log=validate or done % self.log_interval == 0)
            if validate:
                batches = self.settings["norm_batches"]
                refresh_norm_statistics(self.objective, batches, config["seed"], self.step.device)
                runner.val_loop.run()
        runner.call_hook("after_train")
        return runner.model

    def run_iter(self, log: bool) -> None:
        """One step, between its hooks."""
        where: dict[str, Any] = dict(batch_idx=self.iter, data_batch=None)
        self.runner.call_hook("before_train_iter", **where)
        values = self.step(self.iter)
        self.sums = values.clone() if self.sums is None else self.sums.add_(values)
        self.summed += 1
        outputs = None
        if log:
            all_reduce(self.sums, "mean")
            outputs, self.sums, self.summed = self._recent_means(), None, 0
            self._stop_unless_finite(outputs)
        self.runner.call_hook("after_train_iter", **where, outputs=outputs)
        self.iter += 1

    def check_finite(self) -> None:
        """Stop if a loss since the last logging step, or a weight, is not finite."""
        state = self.runner.model.state_dict().values()
        healthy = torch.stack([value.isfinite().all() for value in state]).all()
        self._stop_unless_finite(self._recent_means() | {"a weight": 0 if healthy else math.nan})

    def _recent_means(self) -> dict[str, float]:
        sums = [] if self.sums is None else self.sums.tolist()
        return {name: v / self.summed for name, v in zip(self.step.names, sums, strict=False)}

    def _stop_unless_finite(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise InputError(
                    f"Training diverged: {name} is {value} by step {self.iter + 1}. Nothing from "
                    "those steps was saved. Lower optim_wrapper.optimizer.lr, or set "
                    "optim_wrapper.clip_grad.max_norm."
                )


@LOOPS.register_module()
class ScoreLoop(BaseLoop):
    """Validation or testing, as `phase` says, on an evaluator's fixed episodes."""

    def __init__(self, runner: "FewShotRunner", evaluator: Evaluator, phase: str) -> None:
        super().__init__(runner, evaluator.subset)
        self.evaluator, self.phase = evaluator, phase

    @torch.no_grad()
    def run(self) -> list[Score]:
        runner = self.runner
        runner.call_hook(f"before_{self.phase}")
        runner.call_hook(f"before_{self.phase}_epoch")
        if self.phase == "val":
            runner.experiment.prepare_head()
        scores = self.evaluator(runner.model)
        metrics = {f"{score.protocol.shot}-shot": score.accuracy for score in scores}
        runner.call_hook(f"after_{self.phase}_epoch", metrics=metrics)
        runner.call_hook(f"after_{self.phase}")
        return scores
