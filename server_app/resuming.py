"""Whether a stored run may go on under the settings given now."""

from pathlib import Path

from federation.errors import UserError
from federation.settings import Settings
from server_app.preparation import Prepared, result_settings
from server_app.run_folder import RunFolder

_ROUNDS = "num-server-rounds"
_RESOLVED_AFRESH = {_ROUNDS, "observation-size", "action-space"}


def continued(settings: Settings) -> Settings:
    """In a resumed run, `auto` means what it meant at the start, whatever it means by now."""
    folder = RunFolder(Path(settings.out))
    if not (settings.resume and folder.started):
        return settings
    stored = result_settings(folder.settings())
    if stored["env"] != settings.env:
        return settings
    return settings.filled({k: v for k, v in stored.items() if k not in _RESOLVED_AFRESH})


def check_resumable(folder: RunFolder, prepared: Prepared) -> bool:
    """Refuse any change but more rounds. Returns whether there are more."""
    before, now = result_settings(folder.settings()), result_settings(prepared.settings)
    changes = [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if before[key] != now[key] and not (key == _ROUNDS and now[key] > before[key])
    ]
    origin, identity = folder.origin(), prepared.identity
    if origin["table"] != identity["table"]:
        changes.append("the client table differs")
    changes += [
        f"the code of {module} differs"
        for module, digest in identity["plugins"].items()
        if origin["plugins"].get(module, digest) != digest
    ]
    if changes:
        raise UserError(
            f"Cannot resume {folder.path}: {'; '.join(changes)}. Only {_ROUNDS} may grow. "
            "Undo the change, or start a new run with another `out`."
        )
    return bool(now[_ROUNDS] > before[_ROUNDS])
