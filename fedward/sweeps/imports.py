"""Import a study's plug-ins for the length of one run, then forget them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path

_OURS = {"client_app", "federation", "fedward", "game", "learning", "server_app", "strategies"}


@contextmanager
def working_in(folders: Sequence[Path]) -> Iterator[dict[str, Path]]:
    """Work in the first folder and import from all. The result lists, on exit, what that loaded.

    Those modules are unloaded, so the next run sees neither their old source nor their globals.
    """
    loaded: dict[str, Path] = {}
    before, path, bytecode = set(sys.modules), sys.path[:], sys.dont_write_bytecode
    sys.path.extend(map(str, folders))
    # Cached bytecode is trusted by size and whole seconds, and so can hide a quick edit.
    sys.dont_write_bytecode = True
    invalidate_caches()
    try:
        with chdir(folders[0]):
            yield loaded
    finally:
        new = sys.modules.keys() - before
        tops = {name for name in new - _OURS if "." not in name and _lives_in(name, folders)}
        for name in [name for name in new if name.partition(".")[0] in tops]:
            if file := getattr(sys.modules.pop(name), "__file__", None):
                loaded[name] = Path(file)
        sys.path[:], sys.dont_write_bytecode = path, bytecode
        for folder in folders:
            sys.path_importer_cache.pop(str(folder), None)


def _lives_in(name: str, folders: Sequence[Path]) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).parent in folders for place in places)
