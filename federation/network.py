"""How the server reaches its nodes. None of these settings changes what a run learns."""

from ipaddress import ip_address
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, field_validator

from federation.section import Auto, Section

LOOPBACK = "127.0.0.1"
SITE_VARIABLE = "FEDWARD_SITE"
"""The environment variable that holds the path of a `Site`, as JSON."""


class NetworkSettings(Section):
    """The network."""

    transport: Literal["stream", "flower"] = "stream"
    """What carries the rounds: a gRPC stream, or Flower's messaging, which needs no second port."""
    stream_address: str = "auto"
    """`host:port` that nodes dial. `auto` is that of `fedward deploy init`, or else loopback."""
    min_nodes: Annotated[int, Field(ge=1, le=10_000)] | Auto = "auto"
    """Nodes to wait for at the start. `auto` is all that were given to `fedward deploy init`."""
    node_wait: Annotated[float, Field(gt=0, le=86_400)] = 300.0
    """Seconds that the server waits for them."""

    @field_validator("stream_address")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        if address != "auto":
            split_address(address)
        return address


class Site(BaseModel):
    """What `fedward deploy server` tells the ServerApps that run on its machine."""

    stream_address: str
    nodes: dict[int, str]
    """Flower's id of each registered key, and the name that the operator gave it."""


def split_address(address: str) -> tuple[str, int]:
    """The two parts of `host:port`."""
    parts = urlsplit(f"//{address}")
    if not parts.hostname or not parts.port or parts.netloc != address:
        raise ValueError("should be host:port, as in server.example.org:9093")
    return parts.hostname, parts.port


def join_address(host: str, port: int) -> str:
    """`host:port`, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
