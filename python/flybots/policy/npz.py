"""Policy files. docs/files.md describes the format."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flybots.checks import unknown
from flybots.files import StrPath, shipped, write_atomically
from flybots.policy.mlp import MLPPolicy
from flybots.sim import options

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 1 << 30

_NETWORK = (
    "observation_size",
    "action_size",
    "hidden_sizes",
    "activation",
    "negative_slope",
    "output",
    "input_limit",
)
_ARRAYS = ("parameters", "input_centre", "input_gain")
_TRAINING = "training_"


def pretrained(name: str) -> MLPPolicy:
    """A policy that comes with flybots. `flybots list` names them."""
    policies = shipped("policies")
    if name not in policies:
        raise unknown("shipped policy", name, policies)
    return load_policy(policies[name])


def save_policy(policy: MLPPolicy, path: StrPath, extra: Mapping[str, Any] | None = None) -> None:
    """`extra` arrays ride along, unseen by `load_policy`: a checkpoint is a policy file too."""
    meta = {
        "format": "flybots-policy",
        "version": FORMAT_VERSION,
        **{name: getattr(policy, name) for name in _NETWORK},
        "task": policy.task,
        "options": options.to_json(policy.options),
    }
    arrays = {name: getattr(policy, name) for name in _ARRAYS}
    arrays |= {_TRAINING + name: array for name, array in policy.training.items()}
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, meta=json.dumps(meta), **arrays, **(extra or {}))


def load_policy(path: StrPath) -> MLPPolicy:
    with open_archive(path) as archive:
        if "policy.pth" in archive:
            from flybots.policy.sb3_zip import read_zip

            return read_zip(archive.zip)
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
                if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
                if broken := archive.zip.testzip():
                    raise zipfile.BadZipFile(f"{broken} fails its checksum")
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged, or is not a policy file: {error}") from error
        except KeyError as error:
            raise ValueError(f"{path} is not a whole policy file: missing {error}") from error
        except (ValueError, TypeError, AttributeError, IndexError, MemoryError) as error:
            raise ValueError(f"cannot load {path}: {error}") from error


def _read_ours(meta: dict[str, Any], archive: Mapping[str, Any]) -> MLPPolicy:
    if meta["format"] != "flybots-policy":
        raise ValueError(f"its format is {meta['format']!r}, not a policy")
    if meta["version"] != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {meta['version']}, and this flybots reads {FORMAT_VERSION}; "
            "upgrade flybots"
        )
    arguments = {name: meta[name] for name in _NETWORK} | {name: archive[name] for name in _ARRAYS}
    policy = MLPPolicy(**arguments)
    policy.task = meta["task"]
    policy.options = options.from_json(meta["options"])
    policy.training = {
        name.removeprefix(_TRAINING): archive[name]
        for name in archive
        if name.startswith(_TRAINING)
    }
    return policy


def _read_numpy_flybots(meta: dict[str, Any], archive: Mapping[str, np.ndarray]) -> MLPPolicy:
    scaling: dict[str, Any] = {}
    if meta["normalize"]:
        scaling = {
            "input_centre": archive["normalizer_mean"],
            "input_gain": 1 / np.sqrt(archive["normalizer_var"] + 1e-8),
            "input_limit": 10.0,
        }
    sizes = meta["observation_size"], meta["action_size"], meta["hidden_sizes"]
    return MLPPolicy(*sizes, parameters=archive["parameters"], **scaling)
