import tarfile

import pytest

import fsl_plugins
import update_zoo
from fsl_plugins.cli import main
from fsl_plugins.zoo.index import INDEX, read_index

ENTRIES = read_index(INDEX)


def test_the_page_agrees_with_the_index():
    assert update_zoo.PAGE.read_text(encoding="utf-8") == update_zoo.page()


def test_the_shipped_weights_are_those_listed_and_fit_in_12_mb():
    files = {fsl_plugins.download_model(entry.name) for entry in ENTRIES}
    assert files == set(INDEX.with_name("weights").iterdir())
    assert sum(file.stat().st_size for file in files) < 12e6


def test_the_commands(capsys):
    assert main(["zoo", "list"]) == main(["zoo", "download", ENTRIES[0].name]) == 0
    *rows, path = capsys.readouterr().out.splitlines()[1:]
    assert [row.split()[0] for row in rows] == [entry.name for entry in ENTRIES]
    assert path.endswith(ENTRIES[0].location)


@pytest.fixture(scope="module")
def root_of(real_data, tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("real")

    def find(name):
        if (real_data / name).is_dir():
            return real_data / name
        if not (real_data / f"{name}.tar.xz").exists():
            pytest.skip(f"needs {name} in FSL_TEST_DATA")
        if not (unpacked / name).exists():
            with tarfile.open(real_data / f"{name}.tar.xz") as archive:
                archive.extractall(unpacked, filter="data")
        return unpacked / name

    return find


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_a_sample_of_the_episodes_gives_the_stated_score(entry, root_of):
    options = dict(data_root=root_of(entry.data), shot=1, episodes=40, device="cpu")
    (found,), stated = fsl_plugins.test(entry.name, **options)["results"], entry.results[0]
    assert abs(found["accuracy"] - stated["accuracy"]) < 1.5 * found["ci95"] + stated["ci95"]
