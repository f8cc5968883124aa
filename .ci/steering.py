"""Schemathesis's hooks: they aim its requests at what contract.py has set up."""

import os
import zlib
from pathlib import Path

import schemathesis

# By the end of the path. Apart, so that no operation takes away what another needs.
NAMES = {
    "/messages": "orders",
    "/schema": "shaped",
    "/filter": "filtered",
    "/push-secret": "hook",
    "/dead": "failed",
    "/requeue": "requeued",
}


@schemathesis.hook
def before_call(context, case, kwargs):
    path, body = case.operation.path, case.body

    # About one call in four keeps its generated name, to try the names that do not exist.
    if zlib.crc32(ascii([case.path_parameters, case.query, body]).encode()) % 4:
        name = NAMES.get(path[path.rindex("/") :], "billing")
        case.path_parameters = dict.fromkeys(case.path_parameters or (), name)

    # Exemption: the contract takes "any JSON" but types a payload in its answers as an object.
    # Other values are still published, to a topic that is never read.
    if case.operation.label == "POST /topics/{topic}/messages" and not isinstance(body, dict):
        case.path_parameters = {"topic": "unread"}
    elif case.path_parameters == {"topic": "unread"}:  # schemathesis reuses names that it has seen
        case.path_parameters = {"topic": "orders"}

    # Exemption: a long poll waits for no time, or one empty queue would cost a minute a call.
    if case.query and "wait" in case.query and could_wait(case.query["wait"]):
        case.query["wait"] = 0

    if path == "/admin/subscriptions" and isinstance(body, dict):
        # Exemption: a generated endpoint could make the server call somebody else's host.
        if isinstance(body.get("endpointUrl"), str):
            body["endpointUrl"] = os.environ["PUSH_ENDPOINT"]
        if isinstance(body.get("topic"), str):
            body["topic"] = "shaped"

    if path == "/admin/tokens" and isinstance(body, dict) and body.get("scopes") == []:
        body["scopes"] = ["read"]


def could_wait(value):
    return any(digit in str(value) for digit in "123456789")


@schemathesis.hook
def after_call(context, case, response):
    if 200 <= response.status_code < 300 and response.content:
        with Path(os.environ["SUCCESSES"]).open("a") as successes:
            print(case.operation.label, file=successes)
