"""A config, its model and its data, checked against each other before any long work."""

from collections.abc import Collection
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from .. import __version__
from ..config import Config
from ..data import Dataset, Feed, Protocol, Storage, Subset
from ..errors import InputError, listed
from ..evaluation import Evaluator, HeadData, Score
from ..models.weights import load_weights
from ..registry import DATASETS
from ..runtime import Model, build_model
from ..runtime.model import learner_class
from ..runtime.model_file import pretraining
from ..zoo import load_model


class Experiment:
    """What one run works on.

    Args:
        config: A resolved config.
        device: Where it runs.
        model: A trained model to test. Without one, the config's is built, untrained.
        seen: Validation classes to leave out, besides any that gave the model its reward.
    """

    def __init__(
        self,
        config: Config,
        device: torch.device,
        model: Model | None = None,
        seen: Collection[str] = (),
    ) -> None:
        self.config, self.device = config, device
        self.storage = Storage(device, config["cache"], config["speed"]["resident"])
        if not isinstance(config["data"], dict):
            raise InputError("The config has no data. Pass --data NAME and --data-root DIR.")
        frames = model.preprocess.frames if model else config["preprocess"]["frames"]
        name = config["data"].get("type")
        self.dataset: Dataset = DATASETS.build(config["data"], name=name, video=frames > 1)
        self.way = config["test_cfg"]["way"]
        self.few_shot = (model.learner if model else learner_class(config["model"])).few_shot
        if self.few_shot:
            self.subsets = self.dataset.subsets(self.way)
        else:
            self.subsets = self.dataset.file_subsets()
        self.model = model or self._new_model()
        if model:
            self._keep_new_classes(set(seen))

    def _keep_new_classes(self, seen: set[str]) -> None:
        trained = self.model.record.get("classes_seen")
        if not self.few_shot and self.subsets["test"].classes != trained:
            raise InputError(f"{self.dataset.root} has other classes than the model learned.")
        # Validation classes that gave a reward are no longer new.
        val, seen = self.subsets["val"], seen | set(self._seen(self.model, "val"))
        new = {label: val.members[label] for label in val.classes if label not in seen}
        if self.few_shot and len(new) >= self.way:
            self.subsets["val"] = Subset("val", new)

    def _new_model(self) -> Model:
        config = self.config
        facts = dict(way=config["train_cfg"]["way"], num_classes=len(self.subsets["train"].classes))
        model = build_model(config["model"], config["preprocess"], config["seed"], **facts)
        parts = {stream.part for stream in model.learner.streams.values()}
        if "reward" in parts:
            self._set_reward_aside()
        seen = {label for part in parts for label in self.subsets[part].classes}
        selecting = set(self.subsets["val"].classes)
        model.record = dict(
            config={key: config[key] for key in ("data", "val_cfg", "test_cfg")},
            seed=config["seed"],
            train_cfg=config["train_cfg"],
            pretraining=pretraining(config["model"]),
            classes_seen=sorted(seen),
            classes_validated=sorted(selecting),
            validation_classes_in_training=dict(
                count=len(seen - set(self.subsets["train"].classes)),
                also_select_the_checkpoint=self.few_shot and bool(seen & selecting),
            ),
        )
        for key in ("load_from", "backbone_from"):
            if config[key]:
                self._start_from(model, key)
        return model

    def _set_reward_aside(self) -> None:
        """Half of the validation classes; in plain classification, a fifth of the training files.

        Validation classes that are too few to halve serve for both, which the results state.
        """
        subsets, seed = self.subsets, self.dataset.split_seed
        half = len(subsets["val"].classes) // 2
        if not self.few_shot:
            subsets["train"], subsets["reward"] = subsets["train"].without_files(
                0.2, "reward", seed
            )
        elif half >= self.way:
            subsets["val"], subsets["reward"] = subsets["val"].without_classes(half, "reward", seed)
        else:
            subsets["reward"] = subsets["val"]

    def _start_from(self, model: Model, key: str) -> None:
        path = self.config[key]
        earlier = load_model(path)
        self._refuse_seen(earlier, "test")
        parts = [""] if key == "load_from" else ["encoder.backbone"]
        classified = all(hasattr(each.learner, "classifier") for each in (earlier, model))
        same_classes = earlier.record.get("classes_seen") == self.subsets["train"].classes
        try:
            for part in parts + ["classifier"] * (classified and same_classes):
                weights = earlier.learner.get_submodule(part).state_dict()
                load_weights(model.learner.get_submodule(part), weights)
        except InputError as error:
            raise InputError(f"{key}={path}: {error}") from None
        source = earlier.trained_with().get("data", {}).get("type")
        inherited = [*earlier.record.get("pretraining", []), f"{key} a model trained on {source}"]
        model.record["pretraining"] += inherited

    def _seen(self, model: Model, part: str) -> list[str]:
        """The classes of `part` that are named as ones that `model` was trained on or, for the
        test, chosen on."""
        keys = ["classes_seen", *["classes_validated"] * (part == "test")] * self.few_shot
        seen = {label for key in keys for label in model.record.get(key, ())}
        return [label for label in self.subsets[part].classes if label in seen]

    def _refuse_seen(self, model: Model, part: str) -> None:
        # Another data set's class of the same name is only stated, in the results.
        trained_on, data = model.trained_with().get("data", {}), self.config["data"]
        roots = {Path(str(each.get("root"))).resolve() for each in (trained_on, data)}
        same_data = trained_on.get("type") == data["type"]
        same_data &= data["type"] != "folder" or len(roots) == 1
        if same_data and (seen := self._seen(model, part)):
            raise InputError(
                f"The model was trained or chosen on {len(seen)} of the {part} classes "
                f"({listed(seen, 5)}), so its score would not be that of new classes. Pass the "
                "--split that it was trained with, which is saved in WORK/split."
            )

    def feeds(self) -> dict[str, Feed]:
        """Stream name -> its training data."""
        config, model = self.config, self.model
        settings = model.preprocess, config["augment"], config["train_cfg"], config["seed"]
        return {
            name: Feed(stream, self.subsets[stream.part], self.storage, *settings).to(self.device)
            for name, stream in model.learner.streams.items()
        }

    @cached_property
    def _val_protocols(self) -> list[Protocol]:
        val, test = self.config["val_cfg"], self.config["test_cfg"]
        way = min(val["way"] or self.way, max(2, len(self.subsets["val"].classes)))
        shots = val["shot"] or [self.config["train_cfg"]["shot"]]
        return [Protocol(way, shot, val["query"] or test["query"]) for shot in shots]

    def validator(self) -> Evaluator:
        """The episodes whose mean score chooses the checkpoint."""
        return self._evaluator("val", self._val_protocols, self.config["val_cfg"]["episodes"], 0)

    def tester(self, part: str = "test") -> Evaluator:
        """The episodes of the test protocol, on the ``test`` or the ``val`` classes."""
        if part == "test":
            self._refuse_seen(self.model, part)
        test = self.config["test_cfg"]
        protocols = [Protocol(test["way"], shot, test["query"]) for shot in test["shot"]]
        return self._evaluator(part, protocols, test["episodes"], test["seed"])

    def _evaluator(
        self, part: str, protocols: list[Protocol], episodes: int, seed: int
    ) -> Evaluator:
        protocols, only = protocols if self.few_shot else [], self.model.learner.way
        if only and protocols[0].way != only:
            raise InputError(
                f"This model is made for {only}-way episodes, so it cannot be scored on "
                f"{protocols[0].way}-way ones ({part}). Pass the same --way throughout."
            )
        subset, preprocess = self.subsets[part], self.model.preprocess
        return Evaluator(subset, self.storage, preprocess, protocols, episodes, seed)

    @cached_property
    def _head_data(self) -> HeadData:
        subsets = {part: self.subsets[part] for part in ("train", "val")}
        model, episodes = self.model, self.config["val_cfg"]["episodes"]
        return HeadData(
            model.learner, subsets, self.storage, model.preprocess, self._val_protocols[0], episodes
        )

    def prepare_head(self) -> None:
        """Let the head set its buffers from base and validation features."""
        self.model.learner.head.prepare(self._head_data)

    def report(self, scores: list[Score], part: str) -> dict[str, Any]:
        """The contents of ``results.json``."""
        subset, record = self.subsets[part], self.model.record
        stated = ("pretraining", "validation_classes_in_training", "train_cfg", "selected")
        return dict(
            format=1,
            results=[score.as_dict() for score in scores],
            protocol=dict(
                on=part,
                test_seed=self.config["test_cfg"]["seed"],
                preprocess=asdict(self.model.preprocess),
                classes_named_as_in_training=self._seen(self.model, part),
            )
            | {key: record.get(key) for key in stated},
            seed=record.get("seed"),
            model=self.model.config,
            data=self.config["data"]
            | dict(
                classes=len(subset.classes), files=len(subset), fingerprint=subset.fingerprint()
            ),
            device=torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu",
            versions={"fsl-plugins": __version__} | {n: version(n) for n in ("torch", "mmengine")},
        )
