"""Settings as users give them: a packaged preset, a TOML file, and `KEY=VALUE` overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from federation.errors import UserError, unknown

Source = str | Path | Mapping[str, Any] | None


def presets() -> dict[str, Path]:
    """The packaged presets by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file, or one message on what is wrong with it."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}. Text needs quotes.") from None


def load(source: Source) -> dict[str, Any]:
    """The values that a preset, file or mapping sets. A file's table is found from its folder."""
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    path = presets().get(str(source), Path(source))
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise unknown("preset", str(source), presets())
    values = read_toml(path)
    # A Flower app's pyproject.toml will do too.
    values = values.get("tool", {}).get("flwr", {}).get("app", {}).get("config", values)
    if isinstance(table := values.get("clients"), str) and table != "generated":
        values["clients"] = str(path.absolute().parent / Path(table).expanduser())
    return values


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Read `--set KEY=VALUE` options. The settings model gives each value its type."""
    values = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UserError(f"Cannot read --set {assignment}. Write --set KEY=VALUE.")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        values[key] = value[1:-1] if quoted else value
    return values
