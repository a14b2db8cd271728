"""``fsl train``."""

from contextlib import ExitStack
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
from ..runtime.devices import release_gpu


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
    folder = Path(config["work_dir"] or files.default_work_dir(name, resume))
    runner = run_training(config, folder, resume, device)
    runner.load_checkpoint(folder / files.MODEL)
    results = runner.experiment.report(runner.test(), "test")
    if is_main_process():
        write_json(folder / files.RESULTS, results)
    return results | dict(work_dir=str(folder))


def prepare(config: Config, folder: Path, resume: bool, device: str | None) -> FewShotRunner:
    """Build a run, refusing whatever can be refused without decoding a file."""
    release_gpu()
    where = pick_device(device)
    join_ranks(where)
    files.check_work_dir(folder, config, resume)
    barrier()  # every rank has looked at the folder before any writes to it
    runner = FewShotRunner(Experiment(config, where), folder)
    if (folder / files.CHECKPOINT).exists():
        runner.resume(folder / files.CHECKPOINT)
    barrier()
    return runner


def run_training(config: Config, folder: Path, resume: bool, device: str | None) -> FewShotRunner:
    """Train to the end, without touching the test classes' scores."""
    runner = prepare(config, folder, resume, device)
    if runner.iter < runner.max_iters:
        with ExitStack() as stack:
            if is_main_process():
                stack.enter_context(files.claimed(folder))
                files.check_work_dir(folder, config, resume)  # a twin may have begun meanwhile
                _announce(runner, folder)
            runner.train()
    barrier()
    return runner


def _announce(runner: FewShotRunner, folder: Path) -> None:
    experiment = runner.experiment
    write_json(folder / files.CONFIG, experiment.config | dict(work_dir=None))
    write_split(folder / files.SPLIT, experiment.dataset.classes)
    sizes = [f"{len(s.classes)} {part} ({len(s)} files)" for part, s in experiment.subsets.items()]
    say(f"Classes: {', '.join(sizes)}")
    say(f"Training on {experiment.device} ({runner.speed}) from step {runner.iter}, in {folder}")
