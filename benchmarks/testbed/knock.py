"""From a node's network, try the ways into the testbed's server that must be shut."""

import json
import socket
import ssl
import sys
from http.client import HTTPSConnection

import grpc

from federation import stream
from fedward.deployment.folders import Ports
from testbed.hosts import SERVER_ADDRESS
from testbed.parts import INVITATION

ports, (authority_file,) = Ports(), sys.argv[1:]
node, address, authority, token = json.loads(INVITATION.read_text())


def through_proxy(path):
    tls = ssl.create_default_context(cafile=authority_file)
    connection = HTTPSConnection(SERVER_ADDRESS, ports.fleet, context=tls)
    connection.request("POST", path, b"", {"Content-Type": "application/protobuf"})
    return connection.getresponse().status


def on_stream(channel, token):
    rounds = channel.stream_stream(f"/{stream.SERVICE}/{stream.METHOD}")
    headers = [(stream.NODE_HEADER, str(node)), (stream.TOKEN_HEADER, token)]
    return rounds(iter([]), metadata=headers, timeout=30).code().name


with socket.socket() as direct:
    control_port_open = direct.connect_ex((SERVER_ADDRESS, ports.control)) == 0
secure = grpc.secure_channel(
    address,
    grpc.ssl_channel_credentials(authority.encode()),
    [("grpc.ssl_target_name_override", stream.SERVER_NAME)],
)
answers = {
    "control port open": control_port_open,
    "Control API": through_proxy("/v1/control/list-runs"),
    "Runtime API": through_proxy("/v1/runtime/get-nodes"),
    "wrong token": on_stream(secure, token[::-1]),
    "plaintext": on_stream(grpc.insecure_channel(address), token),
}
print(json.dumps(answers))
