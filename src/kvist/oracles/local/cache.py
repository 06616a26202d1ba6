"""The user's cache of GGUF files: how a model gets into it, and which one plain `local` means."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from kvist.cache import user_cache
from kvist.errors import OracleError
from kvist.oracles.local.progress import announce, stage
from kvist.oracles.local.sources import HubModel, Source

PREFERRED = HubModel("unsloth/Qwen3-4B-Instruct-2507-GGUF", "Qwen3-4B-Instruct-2507-Q4_K_M.gguf")
FALLBACK = HubModel("HuggingFaceTB/SmolLM3-3B")
FORMER_FALLBACK = HubModel("HuggingFaceTB/SmolLM2-1.7B-Instruct")  # an upgrade may be offline


def cache_folder() -> Path:
    return user_cache() / "models"


def is_cached(model: HubModel) -> bool:
    return os.path.isfile(_cache_path(model))


def gguf_file(source: Source) -> Path:
    """The model as a GGUF file, which is downloaded and converted if this is its first use."""
    try:
        if isinstance(source, HubModel):
            return _build_once(_cache_path(source), lambda work: _fetch(source, work))
        return _converted_folder(source) if source.is_dir() else source
    except OSError as error:
        place = error.filename or cache_folder()
        raise OracleError(
            f"cannot prepare {source}: {error.strerror or error} ({place}); "
            "KVIST_CACHE sets where models are kept"
        ) from error


def _cache_path(model: HubModel) -> Path:
    return cache_folder() / model.repo / (model.file or "converted-Q8_0.gguf")


def _build_once(target: Path, build: Callable[[Path], Path]) -> Path:
    """Return `target`, building it first if need be. It appears whole or not at all.

    `build` gets a work folder, which outlives a failure so that the next attempt can resume.
    """
    if target.is_file():
        return target
    with _build_lock(target):
        if not target.is_file():
            work = target.with_name(f"{target.name}.unfinished")
            work.mkdir(parents=True, exist_ok=True)
            try:
                made = build(work)
                if made.parent != work:
                    made = _link_or_copy(made, work / "copy")
                with made.open("ab") as stream:
                    os.fsync(stream.fileno())
                made.replace(target)
                shutil.rmtree(work)
            finally:
                with contextlib.suppress(OSError):  # unless there is something to carry on from
                    os.removedirs(work)
    return target


@contextlib.contextmanager
def _build_lock(target: Path) -> Iterator[None]:
    locks = cache_folder() / ".locks"
    locks.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(locks / _digest(target.relative_to(cache_folder())))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        with stage("Waiting for another run that is preparing the same model") as waiting:
            announce(waiting.title)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _link_or_copy(file: Path, target: Path) -> Path:
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(file.resolve())
    except OSError:
        shutil.copyfile(file, target)
    return target


def _fetch(model: HubModel, work: Path) -> Path:
    from kvist.oracles.local import conversion, hub

    if model.file:
        return hub.download(model.repo, model.file, work)
    files = hub.list_files(model.repo)
    ready = [file for file in files if file.endswith(".gguf")]
    if ready and not conversion.weight_files(files):
        usual = next((file for file in ready if "q4_k_m" in file.lower()), ready[0])
        raise OracleError(f"{model} holds GGUF files; name one, such as local:{model}/{usual}")
    return conversion.convert(
        str(model), files, lambda file: hub.download(model.repo, file, work), work / "converted"
    )


def _converted_folder(folder: Path) -> Path:
    files = {file.name: file.stat() for file in sorted(folder.iterdir()) if file.is_file()}
    version = _digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in files.items()])
    target = cache_folder() / ".folders" / _digest(folder.resolve()) / f"{version}.gguf"

    def build(work: Path) -> Path:
        from kvist.oracles.local import conversion

        for outdated in target.parent.glob("*.gguf"):
            outdated.unlink()
        return conversion.convert(str(folder), list(files), folder.joinpath, work / "converted")

    return _build_once(target, build)


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(str(value))).hexdigest()[:16]


def choose_default() -> HubModel:
    """The preferred model, or the fallback if that cannot be had. Either is then in the cache."""
    if is_cached(PREFERRED):
        return PREFERRED
    marker = cache_folder() / "use-fallback"
    if os.path.exists(marker) and is_cached(FALLBACK):
        return FALLBACK

    from kvist.oracles.local import hub

    announce(f"Setting up the local model in {cache_folder()}")
    try:
        gguf_file(PREFERRED)
        chosen = PREFERRED
    except hub.HubUnreachableError:
        if not (at_hand := next(filter(is_cached, [FALLBACK, FORMER_FALLBACK]), None)):
            raise
        announce(f"The hub is out of reach, so the local model is {at_hand} for now")
        return at_hand
    except hub.HubRefusedError:
        announce(f"The hub does not offer {PREFERRED.repo} here")
        gguf_file(chosen := FALLBACK)
        # A network that refuses everything, as before a login, says nothing about either model.
        with contextlib.suppress(hub.HubRefusedError, hub.HubUnreachableError, OSError):
            hub.list_files(FALLBACK.repo)
            marker.write_text(f"Delete this file to try {PREFERRED.repo} again.\n")
    announce(f"The local model is {chosen}")
    return chosen
