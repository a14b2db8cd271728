import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from fsl_plugins import InputError
from fsl_plugins.data import Dataset, Storage, Subset
from fsl_plugins.data.sources import Decoding, FileSource
from samples import write_image, write_image_classes

CPU = torch.device("cpu")


@pytest.fixture
def root(tmp_path):
    return write_image_classes(tmp_path / "data", classes=2, each=3)


@pytest.fixture
def reads(monkeypatch):
    names, read = [], FileSource.read

    def counted(source, decoding):
        names.append(f"{source.path.parent.name}/{source.path.name}")
        return read(source, decoding)

    monkeypatch.setattr(FileSource, "read", counted)
    return names


def clips(root, size=8, cache=None, resident=None):
    subset = Subset("train", Dataset(str(root)).index()["all"])
    storage = Storage(CPU, str(root.parent / "cache") if cache is None else cache, resident)
    return storage.open(subset, Decoding(1, size)).take(np.arange(len(subset)))


def test_each_file_is_decoded_once(root, reads):
    assert torch.equal(clips(root), clips(root)) and len(reads) == 6


def test_every_way_of_storing_gives_the_same_clips(root):
    assert torch.equal(clips(root), clips(root, cache=False))
    assert torch.equal(clips(root), clips(root, resident=True))


def test_other_settings_have_their_own_cache(root):
    assert clips(root, 8).shape[2] == 8 and clips(root, 12).shape[2] == 12


def test_only_changed_and_added_files_are_decoded_again(root, reads):
    changed = write_image(root / "class00/9.bmp", np.zeros((8, 8, 3)))
    clips(root)
    before = changed.stat()
    write_image(changed, np.full((8, 8, 3), 200))  # the same size, and below the same date
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    write_image(root / "class01/7.png", np.full((8, 8, 3), 100))
    (root / "class00/0.png").unlink()
    reads.clear()
    found = clips(root)
    assert sorted(reads) == ["class00/9.bmp", "class01/7.png"]
    assert torch.equal(found, clips(root, cache=False)) and (found[2] == 200).all()


def test_runs_can_share_a_cache(root, reads):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(clips, [root, root])
    assert torch.equal(first, second) and len(reads) == 6


def test_a_damaged_shard_is_decoded_again(root):
    wanted = clips(root)
    (shard,) = (root.parent / "cache").rglob("*.npy")
    shard.write_bytes(shard.read_bytes()[:200])
    assert torch.equal(clips(root), wanted)


def test_all_unreadable_files_are_listed_and_the_rest_kept(root, reads):
    (root / "class00/empty.jpg").touch()
    (root / "class01/text.png").write_text("not a picture")
    (root / "class01/gone.png").symlink_to(root / "nowhere")
    with pytest.raises(InputError, match="Cannot read 3 file") as error:
        clips(root)
    for name in ("class00/empty.jpg", "class01/text.png", "class01/gone.png"):
        assert name in str(error.value)
        (root / name).unlink()
    reads.clear()
    assert len(clips(root)) == 6 and not reads


def test_disk_space_is_checked_before_decoding(root, reads, monkeypatch):
    usage = shutil.disk_usage(root)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(InputError, match="FSL_CACHE"):
        clips(root)
    assert not reads
