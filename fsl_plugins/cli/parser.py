"""The arguments of every command."""

from argparse import ArgumentParser, ArgumentTypeError

from .. import __version__

CONFIG_HELP = "a config file, or a shipped name such as arn/ssa_rot_hmdb"


def build_parser() -> ArgumentParser:
    """The parser. Each option is named as the argument of the Python call that it goes to."""
    parser = ArgumentParser(
        prog="fsl", description="Learn new classes of videos and images from a few examples."
    )
    parser.add_argument("--version", action="version", version=f"fsl-plugins {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        _common(sub)
        return sub

    train = command("train", "Train a config, keep the best weights on validation, and test them.")
    train.add_argument("config", metavar="CONFIG", help=CONFIG_HELP)
    _training(train)
    _data(train, seed="the seed of training; the test episodes stay the same")

    test = command("test", "Score a trained model on fixed episodes.")
    test.add_argument("config", nargs="?", metavar="CONFIG", help="default: as it was trained")
    test.add_argument("model", metavar="MODEL", help="a model file")
    test.add_argument("--episodes", type=_positive, metavar="N", help="episodes for each shot")
    test.add_argument("--head", metavar="NAME", help="swap in a head that has nothing to train")
    test.add_argument("--on", choices=["val", "test"], default="test", help="the classes to score")
    test.add_argument("--out", metavar="FILE.json", help="write the results here")
    _data(test, seed="the seed of the episodes")

    demo = command("demo", "Write small videos, train ARN on them, and test it on new classes.")
    demo.add_argument("--work-dir", metavar="DIR", help="default: work_dirs/demo")
    return parser


def _common(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N; default: a GPU if there is one")
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers components",
    )


def _training(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--work-dir", metavar="DIR", help="default: work_dirs/NAME")
    add("--iters", type=_positive, metavar="N", help="steps; the schedule is rescaled to them")
    add("--size", type=_positive, metavar="PX", help="side of the model's input")
    add("--frames", type=_positive, metavar="T", help="frames a clip")
    add("--resume", action="store_true", help="go on from the work folder's checkpoint")


def _data(parser: ArgumentParser, seed: str) -> None:
    add = parser.add_argument_group("data and protocol").add_argument
    add("--data", metavar="NAME", help="a data set, such as ucf101, or folder for your own")
    add("--data-root", metavar="DIR", help="its folder; default: data/NAME")
    add("--split", metavar="NAME|DIR", help="a shipped split, or a folder of class lists")
    add("--way", type=_positive, metavar="N", help="classes an episode")
    add("--shot", type=_positive, nargs="+", metavar="K", help="examples a class; trains the first")
    add("--query", type=_positive, metavar="Q", help="queries a class")
    add("--seed", type=int, metavar="N", help=seed)
    add(
        "--cfg-options",
        type=_assignment,
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="set any config key, such as optim_wrapper.optimizer.lr=3e-4",
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
