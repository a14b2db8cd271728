"""Decoded clips on disk.

A cache folder holds the clips of one `Decoding`, in shards that never change: ``ID.npy`` with
the pixels and ``ID.json`` with each row's key, which is written last. A key is a digest of the
file's identity, so a changed file is simply missing, and only it is decoded again.
"""

import hashlib
import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from ..atomic import remove_abandoned, replacing, write_text
from ..console import progress
from ..errors import InputError
from .decode import decode, reason
from .sources import Decoding, Source

VERSION = 1  # raise it when the same file would decode to other pixels
SHARD_BYTES = 256 << 20  # also the most work that a kill can lose


def cache_home() -> Path:
    """``$FSL_CACHE``, or ``fsl-plugins`` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fsl-plugins"
    return Path(os.environ.get("FSL_CACHE") or default)


@dataclass(frozen=True)
class Row:
    """Where a clip is stored, and a digest of its pixels."""

    shard: np.ndarray
    index: int
    digest: str

    @property
    def clip(self) -> np.ndarray:
        """(T, H, W, C) uint8."""
        return self.shard[self.index]


def load_rows(
    sources: Sequence[Source], decoding: Decoding, home: Path | None, failures: dict[str, str]
) -> list[Row]:
    """A row for each readable source, decoding those that the cache in `home` lacks.

    Without a `home`, clips are decoded into memory. `failures` gains name -> reason.
    """
    keys: dict[Source, str] = {}
    for source in dict.fromkeys(sources):
        try:
            keys[source] = _digest(source.identity().encode(errors="surrogatepass"))
        except OSError as error:
            failures[str(source)] = reason(error)
    by_key = {key: source for source, key in keys.items()}

    rows: dict[str, Row] = {}
    if home is None:
        for pixels, index in _decode_shards(by_key, decoding, failures):
            rows |= _rows(pixels, index)
    else:
        name = "x".join(map(str, decoding.shape)) + f"-of-{decoding.outer}"
        rows = _through_cache(home / f"clips-v{VERSION}" / name, by_key, decoding, failures)
    return [rows[keys[source]] for source in sources if keys.get(source) in rows]


def _through_cache(
    folder: Path, sources: dict[str, Source], decoding: Decoding, failures: dict[str, str]
) -> dict[str, Row]:
    folder.mkdir(parents=True, exist_ok=True)
    # Runs that share a cache take turns, so each file is decoded by one of them.
    with FileLock(folder / "lock"):
        remove_abandoned(folder)
        rows: dict[str, Row] = {}
        for listing in folder.glob("*.json"):
            rows |= _open_shard(listing, sources)
        missing = {key: source for key, source in sources.items() if key not in rows}
        _check_space(folder, len(missing) * math.prod(decoding.shape))
        for pixels, index in _decode_shards(missing, decoding, failures):
            listing = folder / f"{uuid.uuid4().hex}.json"
            with replacing(listing.with_suffix(".npy")) as partial:
                np.save(partial, pixels)
            write_text(listing, json.dumps(index))
            rows |= _open_shard(listing, sources)
    return rows


def _decode_shards(
    sources: dict[str, Source], decoding: Decoding, failures: dict[str, str]
) -> Iterator[tuple[np.ndarray, dict[str, str]]]:
    """Yield (clips, key -> digest of its clip) a shard, and add to `failures`."""
    clips, index = [], {}
    with progress("Decoding", len(sources), "file") as bar:
        for key, clip in zip(sources, decode(sources.values(), decoding), strict=True):
            bar.update()
            if isinstance(clip, str):
                failures[str(sources[key])] = clip
                continue
            clips.append(clip)
            index[key] = _digest(clip.tobytes())
            if len(clips) * clip.nbytes >= SHARD_BYTES:
                yield np.stack(clips), index
                clips, index = [], {}
    if clips:
        yield np.stack(clips), index


def _open_shard(listing: Path, wanted: dict[str, Source]) -> dict[str, Row]:
    try:
        index = json.loads(listing.read_bytes())
        if wanted.keys().isdisjoint(index):
            return {}
        return _rows(np.asarray(np.load(listing.with_suffix(".npy"), mmap_mode="r")), index)
    except (FileNotFoundError, ValueError, EOFError):
        return {}  # deleted or cut short from outside: its files count as missing


def _rows(pixels: np.ndarray, index: dict[str, str]) -> dict[str, Row]:
    return {key: Row(pixels, row, digest) for row, (key, digest) in enumerate(index.items())}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The decoded clips need {needed / 1e9:.1f} GB in {folder}, which has "
            f"{free / 1e9:.1f} GB free. Set FSL_CACHE to a larger disk, or lower --size."
        )
