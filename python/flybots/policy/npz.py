"""Loads and saves policies, as the arguments of `MLPPolicy`. docs/files.md has the format."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flybots._support.checks import whole_number
from flybots._support.files import StrPath, write_atomically
from flybots.policy.sb3_zip import read_zip
from flybots.policy.upgrades import from_version_1, stored_options
from flybots.policy.vec_normalize import refuse_statistics
from flybots.sim import options

FORMAT_VERSION = 2
MAX_GROWTH_BYTES = 1 << 30
"""By unpacking. Our own files are not compressed, so they open at any size."""

_PLAIN = (
    "observation_size",
    "action_size",
    "hidden_sizes",
    "activation",
    "negative_slope",
    "elu_alpha",
    "output",
    "output_low",
    "output_high",
    "input_limit",
    "task",
    "base",
    "observation_parts",
)
_ARRAYS = ("parameters", "input_centre", "input_gain")
_TRAINING = "training_"


def write_policy(policy: Mapping[str, Any], path: StrPath, extra: Mapping[str, Any]) -> None:
    meta = {
        "format": "flybots-policy",
        "version": FORMAT_VERSION,
        **{name: policy[name] for name in _PLAIN},
        "options": options.to_json(policy["options"]),
    }
    arrays = {name: policy[name] for name in _ARRAYS}
    arrays |= {_TRAINING + name: array for name, array in policy["training"].items()}
    text = json.dumps(meta, default=np.ndarray.tolist)
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, meta=text, **arrays, **extra)


def read_policy(archive: Any, vec_normalize: Any) -> dict[str, Any]:
    """From what `open_archive` gives."""
    if "policy.pth" in archive:
        return read_zip(archive.zip, vec_normalize)
    refuse_statistics(vec_normalize)
    meta = json.loads(str(archive["meta"]))
    return _read_ours(meta, archive) if "format" in meta else _read_numpy_flybots(meta, archive)


@contextlib.contextmanager
def open_archive(path: StrPath) -> Iterator[Any]:
    """Whatever goes wrong in reading it becomes a ValueError that names the file."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no policy file {path}")
    with Path(path).open("rb") as file:
        try:
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            with archive:
                unpacked = sum(entry.file_size for entry in archive.zip.infolist())
                if unpacked > Path(path).stat().st_size + MAX_GROWTH_BYTES:
                    raise ValueError(f"unpacking adds more than {MAX_GROWTH_BYTES >> 20} MiB to it")
                if broken := archive.zip.testzip():
                    raise zipfile.BadZipFile(f"{broken} fails its checksum")
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged, or is not a policy file: {error}") from error
        except KeyError as error:
            raise ValueError(f"{path} is not a whole policy file: missing {error}") from error
        except (ValueError, TypeError, AttributeError, IndexError, MemoryError) as error:
            raise ValueError(f"cannot load {path}: {error}") from error


def _read_ours(meta: dict[str, Any], archive: Mapping[str, Any]) -> dict[str, Any]:
    if meta["format"] != "flybots-policy":
        raise ValueError(f"its format is {meta['format']!r}, not a policy")
    if whole_number("its format version", meta["version"], 1, 1 << 30) > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {meta['version']}, and this flybots reads up to "
            f"{FORMAT_VERSION}; upgrade flybots"
        )
    if meta["version"] == 1:
        meta = from_version_1(meta)
    return {
        **{name: meta[name] for name in _PLAIN},
        **{name: archive[name] for name in _ARRAYS},
        "options": stored_options(meta),
        "training": {
            name.removeprefix(_TRAINING): archive[name]
            for name in archive
            if name.startswith(_TRAINING)
        },
    }


def _read_numpy_flybots(meta: dict[str, Any], archive: Mapping[str, np.ndarray]) -> dict[str, Any]:
    scaling: dict[str, Any] = {}
    if meta["normalize"]:
        scaling = {
            "input_centre": archive["normalizer_mean"],
            "input_gain": 1 / np.sqrt(archive["normalizer_var"] + 1e-8),
            "input_limit": 10.0,
        }
    sizes = {name: meta[name] for name in ("observation_size", "action_size", "hidden_sizes")}
    return {**sizes, **scaling, "parameters": archive["parameters"]}
