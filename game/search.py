"""The defender's search in games that are too large to enumerate."""

import numpy as np

from game.knapsack import Mask
from game.paper import paper_search
from game.protection import Game


def local_search(game: Game, rng: np.random.Generator, effort: float) -> Mask:
    """The best set found."""
    return paper_search(game, rng, 10)
