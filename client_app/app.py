"""The ClientApp: answers one order per round, through Flower's messaging or on the stream."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from client_app.host import host_of, release
from federation.messages import Order, unwrap, wrap

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    """Train this node's clients for one round."""
    try:
        report = host_of(context).train(Order.decode(unwrap(message)))
    finally:
        # On Flower's messaging the next round may come to another process.
        if context.run_config.get("transport") == "flower":
            release(context)
    return Message(wrap(report.encode()), reply_to=message)


@app.query("attach")
def attach(message: Message, context: Context) -> Message:
    """Dial the server's stream and serve rounds on it until the run ends."""
    from client_app.dial import serve  # Local training needs no gRPC.

    try:
        return serve(app, message, context)
    finally:
        release(context)
