"""What a process that fedward owns does first, to start and to end sooner."""

import atexit
import gc


def spare_the_collector() -> None:
    """Keep the garbage collector from walking torch's and numba's objects again and again.

    They live as long as the process. Young garbage is still collected as often as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)
    atexit.register(gc.freeze)
