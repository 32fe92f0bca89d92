"""Reading users' files, and writing ours so that a crash loses nothing."""

import contextlib
import fcntl
import filecmp
import functools
import itertools
import os
import shutil
import tomllib
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from flybots._support.checks import naming, unknown

StrPath = str | os.PathLike[str]
T = TypeVar("T")

DATA = Path(__file__).parents[1] / "data"
MAX_TOML_BYTES = 1 << 20


@functools.cache
def shipped(folder: str) -> dict[str, Path]:
    """The files that come with flybots, by name."""
    return dict(sorted((path.stem, path) for path in (DATA / folder).iterdir()))


def load_toml(
    kind: str, source: StrPath, build: Callable[[dict[str, Any]], T], also: tuple[str, ...] = ()
) -> T:
    """Builds a `kind` from a preset's name or a file."""
    presets = shipped(f"{kind}s")
    if isinstance(source, str) and source in presets:
        return cast(T, _load_preset(kind, presets[source], build))
    path = Path(source)
    if not (path.is_file() or path.suffix or len(path.parts) > 1):
        raise unknown(kind, str(source), [*presets, *also, "the path of a TOML file"])
    return read_toml(kind, path, lambda values: build({"name": path.stem} | values))


@functools.cache
def _load_preset(kind: str, path: Path, build: Callable[[dict[str, Any]], Any]) -> Any:
    return load_toml(kind, path, build)


def read_toml(kind: str, path: Path, build: Callable[[dict[str, Any]], T]) -> T:
    """Errors, those of `build` too, name the file."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no {kind} file {path}")
    with naming(path):
        if path.stat().st_size > MAX_TOML_BYTES:
            raise ValueError(f"a {kind} file may have at most {MAX_TOML_BYTES:,} bytes")
        try:
            return build(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError as error:
            raise ValueError("the file is not UTF-8 text; save it as UTF-8") from error
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"not valid TOML: {error}") from error


@contextlib.contextmanager
def write_atomically(path: StrPath) -> Iterator[BinaryIO]:
    """The file appears whole when the block ends, or not at all."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: StrPath, content: bytes, keep_earlier: bool = False) -> Path | None:
    """Atomically. Returns where `move_aside` put an earlier file, if that is kept."""
    with write_atomically(path) as file:
        file.write(content)
        return move_aside(Path(path)) if keep_earlier else None


def check_writable(path: StrPath) -> None:
    """Fails before long work, and not when its result is due."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; give the name of a file")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {target}: {folder} is not a writable folder")


def move_aside(path: Path) -> Path | None:
    """Renames `race.npz` to the first free name of `race.1.npz`, `race.2.npz`, ..."""
    aside = _names_aside(path, [path.suffix]).get(path)
    return aside and path.rename(aside)


@contextlib.contextmanager
def keeping_earlier(path: Path, suffixes: Sequence[str]) -> Iterator[dict[Path, Path]]:
    """For a block that replaces `path` atomically, so that it is never missing.

    The earlier file is kept as `move_aside` would keep it, and so are those that differ from it by
    these suffixes. If the block fails, or writes the same again, no copy is left. Afterwards the
    dict says what went where.
    """
    copies: dict[Path, Path] = {}
    try:
        for earlier, aside in _names_aside(path, suffixes).items():
            with earlier.open("rb") as source, write_atomically(aside) as file:
                shutil.copyfileobj(source, file)
            copies[earlier] = aside
        yield copies
    finally:
        same = [old for old, new in copies.items() if filecmp.cmp(old, new, shallow=False)]
        is_replaced = path.exists() and path not in same
        for earlier in same:
            (earlier if is_replaced else copies.pop(earlier)).unlink()


def _names_aside(path: Path, suffixes: Sequence[str]) -> dict[Path, Path]:
    """One number for all."""
    present = [suffix for suffix in suffixes if path.with_suffix(suffix).exists()]
    for n in itertools.count(1):
        if not any(path.with_suffix(f".{n}{suffix}").exists() for suffix in suffixes):
            break
    return {path.with_suffix(suffix): path.with_suffix(f".{n}{suffix}") for suffix in present}


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Processes that look at a file there and then replace it take turns."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
