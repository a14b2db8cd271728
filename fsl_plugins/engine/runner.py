"""The MMEngine Runner, with safe checkpoints, exact resume and strict loading."""

import logging
import os
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import is_distributed, is_main_process
from mmengine.logging import MMLogger
from mmengine.registry import VISBACKENDS
from mmengine.runner import Runner
from torch import nn

from ..errors import InputError, unknown
from ..evaluation import Score
from ..models.weights import load_weights
from ..registry import HOOKS, LOOPS
from ..runtime import Speed, accelerate, load_model
from .checkpoint import read_checkpoint, write_checkpoint
from .experiment import Experiment
from .loops import ScoreLoop
from .optimization import build_optimizer, build_schedulers, can_replay
from .work_dir import CHECKPOINT, LOG


def join_ranks(device: torch.device) -> None:
    """Under ``torchrun``, join the process group. mmengine's launcher would insist on CUDA."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not is_distributed():
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")


class FewShotRunner(Runner):
    """Trains or tests an experiment. Whatever can be refused is refused as it is built.

    Args:
        experiment: The config, the model and the data.
        work_dir: Where the run writes.
        training: Whether `train` may be called.
        on: The classes that `test` scores: ``test`` or ``val``.
    """

    def __init__(
        self, experiment: Experiment, work_dir: Path, training: bool = True, on: str = "test"
    ) -> None:
        self.experiment, config = experiment, experiment.config
        learner, tester = experiment.model.learner, experiment.tester(on)
        saving = dict(type="ResumeHook", seconds=config["train_cfg"]["checkpoint_seconds"])
        hooks = ["ProgressHook", "BestModelHook", saving, "ParamSchedulerHook"]
        super().__init__(
            learner,
            str(work_dir),
            launcher="pytorch" if is_distributed() else "none",
            visualizer=dict(type="Visualizer", vis_backends=_back_ends(config["vis_backends"])),
            custom_hooks=(hooks if training else []) + config["custom_hooks"],
            randomness=dict(seed=config["seed"]),
            # Runners that are made within a second would otherwise share their logger.
            experiment_name=uuid.uuid4().hex,
        )
        self.cfg = Config(config)
        self._test_loop = ScoreLoop(self, tester, "test")
        feeds, steps = [], 0
        if training:
            self._train_loop = LOOPS.build(dict(type=config["train_cfg"]["type"]), runner=self)
            self._val_loop = ScoreLoop(self, experiment.validator(), "val")
            feeds, steps = list(self.train_dataloader.values()), self.max_iters
        self.speed = Speed.choose(experiment.device, learner, config["speed"], steps, feeds)
        accelerate(learner, experiment.device, self.speed)
        if training:
            self.optim_wrapper = build_optimizer(learner, config["optim_wrapper"])
            schedulers = build_schedulers(self.optim_wrapper, config["param_scheduler"], steps)
            self.param_schedulers = schedulers
            if self.distributed or not can_replay(self.optim_wrapper, schedulers):
                self.speed = replace(self.speed, graph=False)

    def train(self) -> nn.Module:
        """Decode what the cache lacks, test files included, and train.

        The stock method would also call `init_weights`, which wipes pretrained backbones.
        """
        users = [*self.train_dataloader.values(), self.val_loop.evaluator, self.test_loop.evaluator]
        self.experiment.storage.open_all([(user.subset, user.pipeline.decoding) for user in users])
        self.logger.info(f"Training on {self.experiment.device} ({self.speed})")
        return self._run(self.train_loop)

    def test(self) -> list[Score]:  # type: ignore[override]
        """A score for each shot of the test protocol."""
        return self._run(self.test_loop)

    def _run(self, loop: Any) -> Any:
        self.call_hook("before_run")
        try:
            return loop.run()
        finally:
            self.call_hook("after_run")

    def save_checkpoint(self) -> None:  # type: ignore[override]
        """Write all that `resume` needs."""
        if not is_main_process():
            return
        self.train_loop.check_finite()
        checkpoint = dict(
            meta=dict(iter=self.iter, data=self._fingerprints()),
            state_dict=self.model.state_dict(),
            optimizer=self.optim_wrapper.state_dict(),
            # OneCycleLR keeps a bound method in its state, which could not be loaded safely.
            param_schedulers=[
                {key: value for key, value in scheduler.state_dict().items() if not callable(value)}
                for scheduler in self.param_schedulers
            ],
        )
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(Path(self.work_dir, CHECKPOINT), checkpoint)

    def resume(self, filename: str | Path) -> None:  # type: ignore[override]
        """Go on from a checkpoint, at once: no data is replayed."""
        checkpoint = read_checkpoint(Path(filename))
        if checkpoint["meta"].get("data") != self._fingerprints():
            raise InputError(
                f"Cannot resume {filename}: files were added to or removed from "
                f"{self.experiment.dataset.root} since. Put them back, or start a new run."
            )
        try:
            self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
            load_weights(self.model, checkpoint["state_dict"])
            self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            states = zip(self.param_schedulers, checkpoint["param_schedulers"], strict=True)
            for scheduler, state in states:
                scheduler.load_state_dict(state)
            self.train_loop.iter = int(checkpoint["meta"]["iter"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"Cannot resume {filename}: {error}") from error

    def load_checkpoint(self, filename: str | Path) -> None:  # type: ignore[override]
        """Take the weights of a model file, all of which must fit."""
        saved = load_model(filename)
        load_weights(self.model, saved.learner.state_dict())
        self.experiment.model.record = saved.record

    def _fingerprints(self) -> dict[str, str]:
        subsets = self.experiment.subsets
        return {part: subsets[part].fingerprint() for part in subsets if part != "test"}

    # What follows are the parts of Runner.__init__ that are replaced.

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """The step wraps the model for several ranks, and `accelerate` moves it."""
        return model

    def register_hooks(self, default_hooks: Any = None, custom_hooks: Any = None) -> None:
        for hook in map(_as_config, custom_hooks):
            priority = hook.pop("priority", None)
            self.register_hook(HOOKS.build(hook), priority)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """Details go to the log file; the console has the bar."""
        with suppress(OSError):  # another rank may be first
            Path(self.log_dir).rmdir()
        self._log_dir = self.work_dir
        logger = super().build_logger(log_file=str(Path(self.work_dir, LOG)))
        logger.handlers[0].setLevel(logging.ERROR)
        for handler in logger.handlers[1:]:
            # On a full disk it would print a traceback a line. The next checkpoint says it once.
            handler.handleError = lambda record: None
        return logger

    def _log_env(self, env_cfg: dict) -> None:
        """``results.json`` has the versions; collecting more would cost a second."""

    def dump_config(self) -> None:
        """The run's config is saved, as JSON, before the Runner is built."""


def _as_config(given: str | dict) -> dict:
    """A hook or back end may be given by its name alone."""
    return dict(given) if isinstance(given, dict) else dict(type=given)


def _back_ends(configs: list) -> list[dict]:
    configs = [_as_config(config) for config in configs]
    for config in configs:
        if config.get("type") not in VISBACKENDS.module_dict:
            raise unknown("back end", config.get("type"), VISBACKENDS.module_dict)
    return configs
