"""``fsl train``."""

from pathlib import Path
from typing import Any

from mmengine.dist import barrier, is_main_process

from ..atomic import write_json
from ..config import Config, Options, resolve
from ..console import say
from ..data.splits import write_split
from ..engine import Experiment, FewShotRunner
from ..engine import work_dir as files
from ..engine.runner import join_ranks
from ..runtime import pick_device


def train(
    config: str | Path | Config, *, resume: bool = False, device: str | None = None, **options: Any
) -> dict[str, Any]:
    """Train, keep the weights that validate best, and test those once.

    Args:
        config: A config's path, a shipped name such as ``arn/ssa_rot_hmdb``, or a dict.
        resume: Go on from the work folder's checkpoint.
        device: ``cpu``, ``cuda`` or ``cuda:N``; by default a GPU if there is one.
        **options: Any of `fsl_plugins.config.Options`, such as ``data_root`` and ``iters``.

    Returns:
        What is written to ``results.json``, and the run's folder as ``work_dir``.
    """
    name = "run" if isinstance(config, dict) else Path(config).stem
    config = resolve(config, Options(**options))
    where = pick_device(device)
    join_ranks(where)
    folder = Path(config["work_dir"] or files.default_work_dir(name, resume))
    files.check_work_dir(folder, config, resume)
    barrier()  # every rank has looked at the folder before any writes to it

    experiment = Experiment(config, where)
    runner = FewShotRunner(experiment, folder)
    if (folder / files.CHECKPOINT).exists():
        runner.resume(folder / files.CHECKPOINT)
    barrier()
    if is_main_process():
        write_json(folder / files.CONFIG, config | dict(work_dir=None))
        write_split(folder / files.SPLIT, experiment.dataset.classes)
    sizes = [f"{len(s.classes)} {s.name} ({len(s)} files)" for s in experiment.subsets.values()]
    say(f"Classes: {', '.join(sizes)}.")
    say(f"Training on {where} ({runner.speed}) from step {runner.iter}, in {folder}.")
    runner.train()

    barrier()
    runner.load_checkpoint(folder / files.MODEL)
    results = experiment.report(runner.test(), "test")
    if is_main_process():
        write_json(folder / files.RESULTS, results)
    return results | dict(work_dir=str(folder))
