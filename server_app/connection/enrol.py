"""Who takes part in a run: finding the nodes, inviting them, and the wait at the start."""

import os
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from flwr.app import Message

from federation.errors import RunError, UserError, listed
from federation.network import SITE_VARIABLE, Site
from federation.stream import ATTACH, Invitation
from server_app.connection.flower import Post
from server_app.connection.lines import Switchboard
from strategies.exchange import error_reason

_POLL_SECONDS = 0.05
_REINVITE_SECONDS = 2.0
_SETTLE_SECONDS = 1.0


def read_site() -> Site | None:
    """What `fedward deploy server` set up, or None under any other SuperLink."""
    if not (path := os.environ.get(SITE_VARIABLE)):
        return None
    try:
        return Site.model_validate_json(Path(path).read_bytes())
    except FileNotFoundError:
        raise RunError("The server is still starting. Submit the run once it is ready.") from None


def discover(post: Post, needed: int, patience: float) -> dict[int, str]:
    """Under a SuperLink that is not ours, the nodes are those online at the start."""
    found = gather(post.online, lambda nodes: len(nodes) >= needed, patience)
    if len(found) < needed:
        raise RunError(
            f"Only {len(found)} of {needed} nodes came online in {patience:g} s. Start more, "
            "lower min-nodes, or raise node-wait."
        )
    online = post.online()
    return {node: online[node].name or str(node) for node in sorted(online)}


def gather(
    look: Callable[[], Collection[int]],
    enough: Callable[[Collection[int]], bool],
    patience: float,
    settle: float = _SETTLE_SECONDS,
) -> set[int]:
    """The nodes that `look` gives once they are enough and none has come for `settle` seconds."""
    deadline = time.monotonic() + patience
    seen: set[int] = set()
    changed_at = 0.0
    while True:
        nodes, now = set(look()), time.monotonic()
        if nodes != seen:
            seen, changed_at = nodes, now
        if now >= deadline or (enough(nodes) and now >= changed_at + settle):
            return nodes
        time.sleep(_POLL_SECONDS)


def keep_inviting(
    post: Post, board: Switchboard, node: int, invitation: Invitation, failures: dict[int, str]
) -> None:
    """Invite a node whenever it has neither a line nor an invitation, until the run ends.

    A node that was cut off redials by itself. One that restarted has forgotten its invitation.
    """

    def attached() -> bool:
        return node in board.connected()

    while not post.closed.is_set():
        reply = None if attached() else post.exchange(node, ATTACH, invitation.content(), attached)
        if isinstance(reply, Message) and reply.has_error():
            failures[node] = error_reason(reply)
        post.closed.wait(_REINVITE_SECONDS)


def check_needed(needed: int, names: Collection[int]) -> None:
    """Refuse a wait that could never end."""
    if needed > len(names):
        raise UserError(f"min-nodes is {needed}, but there are {len(names)} nodes. Lower it.")


def too_few(
    names: Mapping[int, str],
    present: Collection[int],
    needed: int,
    online: Collection[int],
    failures: Mapping[int, str],
) -> RunError:
    """The error of a run that cannot start, with what is known of each missing node."""
    missing = [
        f"{name} ({failures.get(node) or ('online but silent' if node in online else 'offline')})"
        for node, name in names.items()
        if node not in present
    ]
    return RunError(
        f"Only {len(present)} of the {needed} nodes needed joined the run. Missing: "
        f"{listed(missing, separator='; ')}. Start or repair them, raise node-wait, or "
        "lower min-nodes."
    )
