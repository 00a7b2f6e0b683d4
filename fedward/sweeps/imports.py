"""Import a study's plug-ins for the length of one run, then forget them."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path

from fedward import APP_PACKAGES


@contextmanager
def working_in(folders: Sequence[Path]) -> Iterator[dict[str, Path]]:
    """Work in the first folder and import from all. The result lists, on exit, what that loaded.

    Those modules are unloaded, so the next run sees neither their old source nor their globals.
    """
    loaded: dict[str, Path] = {}
    before, path, bytecode = set(sys.modules), sys.path[:], sys.dont_write_bytecode
    places = list(map(str, folders))
    sys.path[:] = [entry for entry in path if entry not in ("", *places)] + places
    # A plug-in that registers a task does so on every import.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    # Cached bytecode is trusted by size and whole seconds, and so can hide a quick edit.
    sys.dont_write_bytecode = True
    invalidate_caches()
    try:
        with chdir(folders[0]):
            yield loaded
    finally:
        new = sys.modules.keys() - before - {"fedward", *APP_PACKAGES}
        tops = {name for name in new if "." not in name and _lives_in(name, folders)}
        for name in [name for name in new if name.partition(".")[0] in tops]:
            if file := getattr(sys.modules.pop(name), "__file__", None):
                loaded[name] = Path(file)
        sys.path[:] = path + [entry for entry in sys.path if entry not in path + places]
        sys.dont_write_bytecode = bytecode
        for place in places:
            sys.path_importer_cache.pop(place, None)


def _lives_in(name: str, folders: Sequence[Path]) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).parent in folders for place in places)
