"""The settings of the task and its learner, and what the rest of fedward does with them.

Importing this module loads neither torch nor Gymnasium.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from federation import plugins
from federation.errors import UserError
from federation.section import Auto, Section

if TYPE_CHECKING:
    import gymnasium

    from learning.learner import TaskLearner

MAX_RESTART_EVERY = 10_000

Rate = Annotated[float, Field(gt=0, le=1000)]
Unit = Annotated[float, Field(ge=0, le=1)]


class TaskSettings(Section):
    """The task and how it is learned."""

    env: str = "CartPole-v1"
    """A Gymnasium id, or `module:Env-v0` to import the module that registers it."""
    env_kwargs: str = ""
    """Arguments for every environment, as in `g=9.0, mass_scale=1.2`."""
    client_env_kwargs: str = ""
    """Lists of arguments, dealt to the clients in turn, as in `gravity_scale=[0.8, 1.2]`."""
    episode_limit: Annotated[int, Field(ge=1, le=1_000_000)] | Auto = "auto"
    """Steps after which an episode is cut off. `auto` is the task's own limit, or else 1,000."""
    server_env: Literal["same", "none"] = "same"
    """With `none` the server opens no environment, and the next two settings give the spaces."""
    observation_size: Annotated[int, Field(ge=1, le=100_000)] | Auto = "auto"
    """Numbers in a flattened observation."""
    action_space: str = "auto"
    """`discrete(n=3)`, or `box(low=-1, high=1, size=6)` where each bound may be a list."""

    algorithm: Literal["auto", "reinforce", "ppo"] = "auto"
    """`auto` is REINFORCE for CartPole and PPO for any other task."""
    local_work: Annotated[int, Field(ge=1, le=10_000)] | Auto = "auto"
    """Each client's effort in a round: episodes for REINFORCE, fragments for PPO."""
    policy: str = "mlp"
    """`mlp`, or `module:attribute` for a torch module of your own."""
    hidden_sizes: str = "auto"
    """Widths of the hidden layers of `mlp` and of PPO's critic, as in `64,64`."""
    activation: Literal["auto", "relu", "tanh"] = "auto"
    """The function after each hidden layer."""
    discount: Annotated[float, Field(gt=0, le=1)] | Auto = "auto"
    """γ."""
    server_optimizer: Literal["auto", "adam", "sgd", "natural"] = "auto"
    """How the server turns the aggregate into a step. `natural` is a natural gradient."""
    learning_rate: Rate | Auto = "auto"
    """The server's step size."""
    learning_rate_halving: Annotated[int, Field(ge=0)] | Auto = "auto"
    """Steps after which the step size is a half, after twice as many a third. 0 keeps it fixed."""
    return_normalization: Literal["standardized", "centered"] = "standardized"
    """How REINFORCE treats an episode's returns. `centered` keeps the scale of the rewards."""

    fragment_steps: Annotated[int, Field(ge=1, le=100_000)] | Auto = "auto"
    """PPO: environment steps in one unit of effort."""
    restart_every: Annotated[int, Field(ge=1, le=MAX_RESTART_EVERY)] | Auto = "auto"
    """PPO: rounds after which all clients start fresh episodes, and a checkpoint can be taken."""
    local_steps: Annotated[int, Field(ge=1, le=1000)] | Auto = "auto"
    """PPO: gradient steps that a client takes on its experience. 1 sends the plain gradient."""
    local_learning_rate: Rate | Auto = "auto"
    """PPO: the size of those steps."""
    clip_range: Annotated[float, Field(gt=0, le=10)] = 0.2
    """PPO: ε, how far a local step may move an action's probability ratio from 1."""
    gae_lambda: Unit | Auto = "auto"
    """PPO: λ of generalized advantage estimation."""
    entropy_bonus: Annotated[float, Field(ge=0, le=10)] | Auto = "auto"
    """PPO: the weight of the policy's entropy in the objective."""


def resolve_task(settings: TaskSettings) -> dict[str, Any]:
    """A value for every key that the task decides, in kebab case. Refuses an unusable task."""
    from federation.task.defaults import resolve

    with _as_user_error():
        return resolve(settings)


def build_learner(
    settings: TaskSettings, *, node_env_kwargs: Mapping[str, Any] = {}, server: bool = False
) -> "TaskLearner":
    """The learner for resolved settings. A node's own arguments override the run's."""
    from federation.task.learner import assemble

    with _as_user_error():
        return assemble(settings, node_env_kwargs, server and settings.server_env == "none")


def make_env(settings: TaskSettings, **kwargs: Any) -> "gymnasium.Env":
    """One environment with flat observations, under `env-kwargs` and then `kwargs`."""
    from federation.task.text import read_task

    with _as_user_error():
        return read_task(settings).make(**kwargs)


def plugin_modules(settings: TaskSettings) -> list[str]:
    """The users' modules that the server needs for this task."""
    modules = [spec.module for spec in plugins.parse(settings.policy) if spec.module]
    if ":" in settings.env and settings.server_env == "same":
        modules.append(settings.env.partition(":")[0])
    return modules


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        raise UserError(str(error)) from error
