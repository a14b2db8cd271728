"""``fsl test``."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmengine.dist import is_main_process

from ..atomic import check_writable, write_json
from ..config import Config, Options, read_config, resolve, shipped_configs
from ..engine import Experiment, FewShotRunner
from ..engine.runner import join_ranks
from ..errors import InputError, unknown
from ..evaluation import Score
from ..models.weights import load_weights
from ..runtime import Model, build_model, pick_device
from ..runtime.model_file import pretraining, without_sources
from ..zoo import load_model


def test(
    model: str | Path | Model,
    config: str | Path | Config | None = None,
    *,
    on: str = "test",
    out: str | Path | None = None,
    device: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a trained model on fixed episodes.

    Args:
        model: A model file, a zoo name, or a config that has nothing to train. It decides the
            network and its input.
        config: Decides the data and the protocol; by default, as the model was trained.
        on: The classes to score: ``test`` or ``val``.
        out: A JSON file to write the results to.
        device: ``cpu``, ``cuda`` or ``cuda:N``; by default a GPU if there is one.
        **options: Any of `fsl_plugins.config.Options`. Here ``seed`` picks the episodes, and
            ``head`` swaps in a head that has nothing to train.

    Returns:
        The results, in the form of ``results.json``.
    """
    if out is not None:
        check_writable(out, [".json"])
    experiment, scores = score(model, config, on, device, Options(**options))
    results = experiment.report(scores, on)
    if out is not None and is_main_process():
        write_json(out, results)
    return results


test.__test__ = False  # type: ignore[attr-defined]  # not for pytest to collect


def score(
    model: str | Path | Model,
    config: str | Path | Config | None,
    on: str,
    device: str | None,
    options: Options,
    seen: Collection[str] = (),
) -> tuple[Experiment, list[Score]]:
    """As `test`, keeping each episode's accuracy. Validation classes `seen` are left out."""
    if on not in ("val", "test"):
        raise unknown("split to score", on, ("val", "test"))
    if not isinstance(model, Model):
        model = _pretrained(model, options) if _is_config(model) else load_model(model)
    if options.seed is not None:
        changes = {"test_cfg.seed": options.seed, **options.cfg_options}
        options = replace(options, seed=None, cfg_options=changes)
    source = read_config(config) if isinstance(config, str | Path) else config
    source = dict(source or model.trained_with(), model=model.config)
    settings = resolve(source, options)
    new_head = _change_model(model, settings["model"])
    inputs = vars(model.preprocess)
    asked = {key.partition(".")[2] for key in options.cfg_options if key.startswith("preprocess.")}
    if any(settings["preprocess"][key] != inputs.get(key) for key in asked & inputs.keys()):
        raise InputError(f"A trained model's input cannot be changed; this one's is {inputs}.")

    where = pick_device(device)
    join_ranks(where)
    experiment = Experiment(settings, where, model, seen)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        runner = FewShotRunner(experiment, Path(scratch), training=False, on=on)
        if new_head:
            experiment.prepare_head()
        return experiment, runner.test()


def _is_config(model: str | Path) -> bool:
    return str(model).endswith(".py") or str(model) in shipped_configs()


def _pretrained(name: str | Path, options: Options) -> Model:
    """The model of a config whose every weight is pretrained and frozen."""
    config = resolve(name, replace(options, head=None))
    model = build_model(config["model"], config["preprocess"])
    model.record = dict(config=config, pretraining=pretraining(config["model"]))
    if not model.record["pretraining"] or any(w.requires_grad for w in model.learner.parameters()):
        raise InputError(
            f"{name} is a config with weights to train. Train it, then test WORK/model.safetensors."
        )
    return model


def _change_model(model: Model, wanted: Config) -> bool:
    """Apply options that change the model but not its weights. Says whether the head is new."""
    new_head = wanted.get("head") != model.config.get("head")
    if new_head and "head" not in model.config:
        raise InputError(f"A {model.config['type']} model has no head to swap.")
    if new_head and wanted["head"].get("type") != model.config["head"]["type"]:
        model.swap_head(wanted["head"])
    if wanted != model.config:
        changed = build_model(without_sources(wanted), vars(model.preprocess)).learner
        try:
            load_weights(changed, model.learner.state_dict())
        except InputError as error:
            raise InputError(f"With these --cfg-options {error}") from None
        model.learner, model.config = changed.eval(), wanted
    return new_head
