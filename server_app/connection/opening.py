"""From the grid that Flower hands the ServerApp to the grid that the rounds run on."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from threading import Thread

from flwr.app import Context
from flwr.serverapp import Grid

from federation.grid import CarrierGrid
from federation.network import LOOPBACK, Site, split_address
from federation.settings import Settings
from server_app.connection import enrol
from server_app.connection.flower import Post, relay
from server_app.connection.lines import Switchboard


@dataclass(frozen=True)
class Connection:
    """Where a run's rounds go."""

    grid: Grid
    nodes: dict[int, str]
    """The nodes that clients are dealt to, each with a name that it did not choose itself."""


def is_simulation(grid: Grid, context: Context) -> bool:
    """Whether every node is a process of the user's own. Nothing that a node says decides this."""
    return isinstance(grid, CarrierGrid) or grid.run.primary_task_type == "flwr-simulation"


@contextmanager
def connect(
    grid: Grid, context: Context, settings: Settings, *, max_reply_bytes: int
) -> Iterator[Connection]:
    """Wait for the nodes, and keep them connected for as long as the block lasts."""
    if isinstance(grid, CarrierGrid):
        yield Connection(grid, _numbered(grid.get_node_ids()))
        return
    simulated = is_simulation(grid, context)
    site = None if simulated else enrol.read_site()
    post = Post(grid)
    board = Switchboard(deadline=settings.round_timeout, max_reply_bytes=max_reply_bytes)
    least = 1 if settings.min_nodes == "auto" else settings.min_nodes
    names = site.nodes if site else enrol.discover(post, least, settings.node_wait)
    needed = len(names) if settings.min_nodes == "auto" and not simulated else least
    enrol.check_needed(needed, names)
    failures: dict[int, str] = {}
    with ExitStack() as stack:
        stack.callback(board.close)
        stack.callback(post.closed.set)
        if settings.transport == "flower":
            for node in names:
                Thread(target=relay, args=(post, board, node), daemon=True).start()
        else:
            from server_app.connection.stream import listening  # Loads cryptography.

            host, port = _stream_address(settings, site, simulated)
            for node, letter in stack.enter_context(listening(board, names, host, port)).items():
                arguments = (post, board, node, replace(letter, spare=simulated), failures)
                Thread(target=enrol.keep_inviting, args=arguments, daemon=True).start()
        present = _wait(board, names, needed, settings.node_wait, failures)
        if len(present) < needed:
            raise enrol.too_few(names, present, needed, post.online(), failures)
        # A simulation runs only as many nodes at once as Ray has actors. The others dial too late.
        yield Connection(CarrierGrid(board), _numbered(present) if simulated else names)


def _wait(
    board: Switchboard,
    names: Collection[int],
    needed: int,
    patience: float,
    failures: Collection[int],
) -> set[int]:
    """The nodes present when there are enough, or when too many have failed for that to happen."""

    def decided(present: Collection[int]) -> bool:
        hopeful = [node for node in names if node in present or node not in failures]
        return len(present) >= needed or len(hopeful) < needed

    return enrol.gather(board.connected, decided, patience)


def _stream_address(settings: Settings, site: Site | None, simulated: bool) -> tuple[str, int]:
    if not simulated and settings.stream_address != "auto":
        return split_address(settings.stream_address)
    return split_address(site.stream_address) if site else (LOOPBACK, 0)


def _numbered(nodes: Collection[int]) -> dict[int, str]:
    return {node: f"node-{number}" for number, node in enumerate(sorted(nodes), 1)}
