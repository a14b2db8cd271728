import contextlib
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsl_plugins import InputError
from fsl_plugins.data.splits import deal, hold_out, match_split, read_split, write_split

SIZES = dict(
    hmdb51=[31, 10, 10],
    ucf101=[70, 10, 21],
    minimit=[120, 39, 40],
    kinetics100=[64, 12, 24],
    utd_mhad=[13, 5, 9],
    jhmdb=[11, 5, 5],
    cub=[100, 50, 50],
    mini_imagenet=[64, 16, 20],
    cifar_fs=[64, 16, 20],
    omniglot=[1028, 172, 423],
    hmdb51_half1=[26, 0, 25],
    ucf101_half5=[51, 0, 50],
)
PRESENT = ["007", "NA", "crème brûlée", "playing+music", "猫"]
WANTED = dict(train=["007", "NA", "crème brûlée"], val=[], test=["playing+music", "猫"])


@pytest.mark.parametrize("name", SIZES)
def test_shipped_splits(name):
    split = read_split(name)
    assert [len(part) for part in split.values()] == SIZES[name]
    assert len(set(chain(*split.values()))) == sum(SIZES[name])


def test_the_five_halvings_differ_and_never_change():
    tests = [read_split(f"hmdb51_half{number}")["test"] for number in range(1, 6)]
    assert len(set(map(tuple, tests))) == 5
    assert tests[0][:4] == ["cartwheel", "catch", "clap", "dive"]


def test_validation_is_held_out_of_training_only():
    before = read_split("hmdb51_half1")
    after = hold_out(before, way=5, seed=0)
    assert after["test"] == before["test"] and len(after["val"]) == 5
    assert sorted(after["train"] + after["val"]) == before["train"]


@pytest.mark.parametrize(
    "train",
    [
        "007\nNA\ncrème brûlée",
        "\ufeff007\r\nNA\r\ncrème brûlée\r\n",
        "\n 007 \n\nNA\t\ncre\u0300me bru\u0302le\u0301e\n\n",
        '007;;\n;;\nNA;;\n"crème brûlée";;\n',
        "Training classes, May\n\nClass\n007\nNA\ncrème brûlée",
        "007\\\nNA/\ncrème_brûlée,\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, train):
    (tmp_path / "train.txt").write_bytes(train.encode())
    (tmp_path / "test.txt").write_bytes("playing music\n猫\n".encode())
    assert match_split(read_split(str(tmp_path)), PRESENT, Path()) == WANTED


@given(st.binary(max_size=60) | st.text(max_size=60).map(str.encode))
def test_any_list_is_read_or_refused(tmp_path_factory, content):
    folder = tmp_path_factory.mktemp("split")
    write_split(folder, WANTED)
    (folder / "train.txt").write_bytes(content)
    with contextlib.suppress(InputError):
        assert set(match_split(read_split(str(folder)), PRESENT, Path())["train"]) <= set(PRESENT)


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (dict(train=["NA", "007"], test=["007"]), "train and test splits share 007"),
        (dict(train=["NA"], test=["dog"]), "lacks 1 of the split's 2 classes: 'dog'"),
    ],
)
def test_bad_splits_are_refused(split, message):
    with pytest.raises(InputError, match=message):
        match_split(split, PRESENT, Path())


def test_dealing_follows_the_seed_and_needs_enough_classes():
    classes = [f"c{n}" for n in range(30)]
    assert deal(classes, 5, 0) == deal(classes[::-1], 5, 0) != deal(classes, 5, 1)
    assert sorted(chain(*deal(classes, 5, 0).values())) == sorted(classes)
    with pytest.raises(InputError, match=r"needs 15 classes.*found 8.*fsl fit"):
        deal(classes[:8], 5, 0)
