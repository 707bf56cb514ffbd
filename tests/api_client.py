"""A client for the server in this process, which makes the requests of the page."""

import time

from fastapi.testclient import TestClient

from earmark.server.app import create_app


def client_for(model, folder=None, **options):
    return TestClient(create_app(model, folder, **options), base_url="http://127.0.0.1:8000")


def searched(client):
    while (page := client.get("/review").json())["searching"]:
        time.sleep(0.02)
    return page


def send(client, shown, verdict, label=None, route="decide", **more):
    times = {"start": shown["start"], "end": shown["end"]}
    decision = {"path": shown["recording"], **times, "detected": shown["label"]}
    return client.post(
        f"/review/{route}", json=decision | {"verdict": verdict, "label": label} | more
    )
