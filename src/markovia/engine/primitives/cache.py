"""Compiled kernels on disk. A cache that is damaged, full or read-only never stops a run."""

import hashlib
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):
    """Stands in for Numba's cache of one function, in the folders that Numba would choose from.

    Numba's own passes over a folder that it cannot write to, and trusts whatever it finds in a
    file. Here each signature has one file, which starts with a checksum of the rest.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if no folder has a sound copy."""
        context.refresh()
        payload = self._load(signature, context.codegen().magic_tuple())
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Keep the compiled function if there is room."""
        # Code that holds an address of this process would crash another.
        if not result.library.has_dynamic_globals:
            self._save(signature, result.codegen.magic_tuple(), serialize.dumps(result._reduce()))

    def _load(self, signature: Any, target: Any) -> bytes | None:
        name = self._file_name(signature, target)
        for locator in _locators(self._function):
            if payload := _read(Path(locator.get_cache_path(), name)):
                return payload
            if _is_writable(locator):  # a new copy goes here, so later folders play no part
                break
        return None

    def _save(self, signature: Any, target: Any, payload: bytes) -> None:
        if folder := writable_folder(self._function):
            _write(folder / self._file_name(signature, target), payload)

    def _file_name(self, signature: Any, target: Any) -> str:
        """The function's own name covers its sources. The rest is what else shapes the code."""
        versions = numba.__version__, sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        key = repr((signature, target, versions))
        return f"{self._function.__qualname__}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"


def writable_folder(function: Callable[..., Any]) -> Path | None:
    """Where a function's compiled code is kept, if anywhere."""
    locator = next(filter(_is_writable, _locators(function)), None)
    return locator and Path(locator.get_cache_path())


def _locators(function: Callable[..., Any]) -> Iterator[Any]:
    """`NUMBA_CACHE_DIR`, the folder beside the source, and the user's cache folder."""
    source = function.__code__.co_filename
    if not Path(source).is_file():  # without the source, a change in it could not be noticed
        return
    if numba.config.CACHE_DIR:
        yield caching.UserProvidedCacheLocator(function, source)
    yield caching.InTreeCacheLocator(function, source)
    yield caching.UserWideCacheLocator(function, source)


def _is_writable(locator: Any) -> bool:
    try:
        locator.ensure_cache_path()
    except OSError:
        return False
    return True


def _read(file: Path) -> bytes | None:
    try:
        content = file.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def _write(file: Path, payload: bytes) -> None:
    """Another process may be reading or writing the same file, so it appears all at once."""
    draft = file.with_suffix(f".{secrets.token_hex(4)}.tmp")
    with suppress(OSError):
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
