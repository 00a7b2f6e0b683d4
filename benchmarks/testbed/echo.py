"""A Flower app whose rounds do no work, so that their time is all overhead.

Messages have the sizes of the default run. Nodes load no torch, which flatters Flower's messaging:
in a deployment it starts a process for every message.
"""

import json
import sys
import time
from pathlib import Path
from threading import Thread

import numpy as np
from flwr.app import Context, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from federation.grid import answer, instruction, replies
from federation.messages import Order, Report, unwrap, wrap
from federation.stream import Invitation

CLIENTS, PARAMETERS = 30, 226
MAX_REPLY_BYTES = 2**20
WARM_UP_ROUNDS = 2

server = ServerApp()
client = ClientApp()


@client.train()
def train(message, context):
    order = Order.decode(unwrap(message))
    updates = np.tile(order.parameters, (len(order.clients), 1))
    report = Report(order.clients, updates, order.efforts, order.strengths)
    return Message(wrap(report.encode()), reply_to=message)


@client.query("attach")
def attach(message, context):
    serve(Invitation.read(message.content), context)
    return Message(RecordDict(), reply_to=message)


def serve(invitation, context):
    from client_app.dial import attend

    attend(invitation, context.node_id, lambda order: answer(client, context, 0, order).outcome)


def time_rounds(grid, nodes, rounds):
    """The mean seconds of a round in which every node answers."""
    shares = np.array_split(np.arange(max(CLIENTS, len(nodes))), len(nodes))
    rng, seconds = np.random.default_rng(0), []
    for round_ in range(WARM_UP_ROUNDS + rounds):
        parameters = rng.random(PARAMETERS, np.float32)
        started = time.perf_counter()
        orders = (Order(round_, parameters, ids, ids, ids).encode() for ids in shares)
        messages = [
            instruction(wrap(order), node, MessageType.TRAIN)
            for node, order in zip(nodes, orders, strict=True)
        ]
        received = replies(grid, grid.push_messages(messages), None)
        assert len([Report.decode(unwrap(reply)) for reply in received]) == len(nodes)
        seconds.append(time.perf_counter() - started)
    return float(np.mean(seconds[WARM_UP_ROUNDS:]))


@server.main()
def main(grid, context):
    from federation.settings import Settings
    from server_app.connection.opening import connect

    settings = Settings.parse(context.run_config)
    with connect(grid, context, settings, max_reply_bytes=MAX_REPLY_BYTES) as connection:
        seconds = time_rounds(connection.grid, list(connection.nodes), settings.num_server_rounds)
    Path(settings.out).write_text(json.dumps([seconds, len(connection.nodes)]))


if __name__ == "__main__":
    # Many nodes as threads of one process, each with a connection of its own.
    for node, (address, authority, token) in json.load(sys.stdin).items():
        invitation = Invitation(address, authority.encode(), token)
        Thread(target=serve, args=(invitation, Context(0, int(node), {}, RecordDict(), {}))).start()
