"""Plug-ins for the drills. Files in the working directory, which all hosts share, steer them."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from federation.messages import Report

PACE, FAULT, HEARD, INVITATION = map(Path, ["pace", "fault", "heard", "invitation.json"])


def paced_mean(updates, context):
    """The mean, ten times a second while the drill needs the run to last."""
    if PACE.exists():
        time.sleep(0.1)
    return updates.mean(axis=0)


def faulty(update, scene):
    """An attack that changes nothing. Loading it taps the node's end of the stream, below."""
    return update


def _spoiled(payload, fault):
    report = Report.decode(payload)
    rest = report.steps, report.returns
    if fault == "silence":
        while FAULT.read_text() == fault:
            time.sleep(0.1)
    return {
        "noise": lambda: np.random.default_rng(0).bytes(len(payload)),
        "nan": Report(report.clients, report.updates * np.nan, *rest).encode,
        "shape": Report(report.clients, report.updates[:, 1:], *rest).encode,
        "others": Report(report.clients - 1, report.updates, *rest).encode,
        "large": lambda: payload + bytes(2**19),
        "huge": lambda: bytes(2**26),
    }.get(fault, lambda: payload)()


def _tap(dial):
    attend, answer = dial.attend, dial.answer

    def tapped_attend(invitation, node, **handlers):
        fields = [node, invitation.address, invitation.authority.decode(), invitation.token]
        INVITATION.write_text(json.dumps(fields))
        attend(invitation, node, **handlers)

    def tapped_answer(app, context, ticket, order):
        with HEARD.open("ab") as heard:
            heard.write(order + repr(context.run_config).encode())
        honest = answer(app, context, ticket, order)
        return type(honest)(honest.node, ticket, _spoiled(honest.outcome, FAULT.read_text()))

    dial.attend, dial.answer = tapped_attend, tapped_answer


if "client_app.dial" in sys.modules:
    _tap(sys.modules["client_app.dial"])
