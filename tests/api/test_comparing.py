import csv

import numpy as np
import pytest
from scipy import stats

from fsl_plugins import InputError, compare
from fsl_plugins.data import Protocol
from fsl_plugins.engine.step import Step
from fsl_plugins.evaluation import Score
from fsl_plugins.evaluation.comparison import Comparison

PROTO = "baselines/proto_conv4_cub"


def score(values):
    return [Score(Protocol(5, 1, 5), np.array(values, dtype=float), False)]


@pytest.mark.parametrize("runs", [1, 4])
def test_differences_are_paired(runs):
    first, second = [50, 70, 90, 60], [52, 71, 93, 60]
    table = Comparison("val")
    for label, values in ("a", first), ("b", second):
        for run in [values] if runs == 1 else [[value - 5, value + 5] for value in values]:
            table.add(label, score(run), "same files")
    low, high = stats.ttest_rel(second, first).confidence_interval()
    row = table.rows[1]
    assert (row["difference"], row["difference_ci95"]) == pytest.approx(
        (1.5, (high - low) / 2), abs=0.01
    )
    assert ("over 4 runs" in str(table)) == (runs == 4)


def test_other_episodes_are_refused():
    table = Comparison("val")
    table.add("a", score([1, 2]), "these files")
    with pytest.raises(InputError, match="other files"):
        table.add("b", score([1, 2]), "those files")


def test_a_sweep_trains_once_and_is_read_afterwards(tiny_image, tmp_path, monkeypatch):
    options = tiny_image() | dict(seeds=2, sweep={"model.head.merge": ["mean", "max"]})
    table = compare([PROTO], **options)
    rows = list(csv.DictReader((tmp_path / "work/val.csv").read_text().splitlines()))
    assert [(row["name"], row["runs"]) for row in rows] == [
        (f"{PROTO} model.head.merge=mean", "2"),
        (f"{PROTO} model.head.merge=max", "2"),
    ]
    assert rows[1]["difference"] == "0.0"  # at one shot the two are the same method
    assert (tmp_path / "work/val.md").read_text(encoding="utf-8") == f"{table}\n"
    assert (tmp_path / "work/val.png").exists() and not list(tmp_path.rglob("results.json"))
    monkeypatch.setattr(Step, "__call__", lambda *_: pytest.fail("it trained again"))
    assert compare([PROTO], **options).rows == table.rows


def test_classes_that_gave_a_reward_are_left_out_for_every_row(tiny_image, tmp_path):
    table = compare([PROTO, "rap/proto_conv4_cub"], **tiny_image())
    folders = sorted(path.parent for path in tmp_path.rglob("model.safetensors"))
    again = compare(folders, work_dir=tmp_path / "again", device="cpu")
    assert [row["accuracy"] for row in again.rows] == [row["accuracy"] for row in table.rows]
    assert (
        again.episodes == table.episodes != compare(folders[:1], work_dir=tmp_path / "one").episodes
    )


def test_a_mistake_in_the_last_row_stops_the_first_from_training(tiny_image, monkeypatch):
    monkeypatch.setattr(Step, "__call__", lambda *_: pytest.fail("it began to train"))
    with pytest.raises(InputError, match="Unknown merge 'median'"):
        compare([PROTO], sweep={"model.head.merge": ["mean", "median"]}, **tiny_image())
