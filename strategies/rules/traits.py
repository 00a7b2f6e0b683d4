"""What a rule declares about itself, for the server to read before any work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from strategies.contract import Context

ASSUMED_SHARE = 0.3
"""The share of replies that a rule takes for bad unless `assumed-attackers` is set."""

R = TypeVar("R")


def declares(**traits: Any) -> Callable[[R], R]:
    """Set attributes of a rule or guard, such as `trusted="required"`."""

    def mark(target: R) -> R:
        for name, value in traits.items():
            setattr(target, name, value)
        return target

    return mark


@dataclass(frozen=True)
class Quorum:
    """A rule's `least_clients`: it withstands f attackers among `per_attacker`·f + `spare`."""

    per_attacker: int
    spare: int

    def __call__(self, attackers: int) -> int:
        """The fewest clients among which the rule withstands that many attackers."""
        return self.per_attacker * attackers + self.spare if attackers else 1

    def attackers(self, context: Context) -> int:
        """f for this round: as assumed, but no more than the replies that came allow."""
        most = max(0, (len(context.clients) - self.spare) // self.per_attacker)
        return min(assumed_attackers(context), most)


MAJORITY = Quorum(2, 1)


def assumed_attackers(context: Context) -> int:
    """f as the user set it, or else the assumed share of the replies."""
    if context.assumed_attackers is None:
        return share_of(len(context.clients), ASSUMED_SHARE)
    return context.assumed_attackers


def share_of(count: int, share: float) -> int:
    """⌊share · count⌋, where 0.7 · 90 is 63 although its floating-point product is less."""
    return int(share * count + 1e-9)
