#!/usr/bin/env python3
"""A worker that counts words, on stomp.py (Debian's python3-stomp). Run as many as you like.

    mooring up --stomp.listen 61613
    mooring authority > mooring.pem
    MOORING_TOKEN=$(mooring token counter --shared) examples/python/worker.py localhost:61613 mooring.pem

    mooring request queue:texts "one two three"   # answered at once
    mooring send queue:texts "four five"          # stored until a worker has put its count in queue:counts
"""

import argparse
import os
import queue
import sys
import time
from typing import Protocol

import stomp


class Frame(Protocol):
    cmd: str
    headers: dict[str, str]
    body: bytes


class Inbox:
    """Hands frames to the main thread, so that slow work never keeps stomp.py from reading."""

    def __init__(self) -> None:
        self.frames: queue.Queue[Frame | None] = queue.Queue()

    def on_message(self, frame: Frame) -> None:
        self.frames.put(frame)

    def on_error(self, frame: Frame) -> None:
        self.frames.put(frame)

    def on_disconnected(self) -> None:
        self.frames.put(None)


def work(connection: stomp.Connection12, job: Frame) -> None:
    try:
        count = len(job.body.decode().split())
    except UnicodeDecodeError:
        connection.nack(job.headers["ack"])  # after its last try it goes to queue:dead-letters
        return
    # The result and the acknowledgement are one transaction, so a crash cannot produce a result twice.
    transaction = connection.begin()
    correlation = job.headers.get("correlation-id", job.headers["message-id"])
    result_to = job.headers.get("reply-to", "/queue/counts")
    connection.send(result_to, str(count), transaction=transaction, headers={"correlation-id": correlation})
    connection.ack(job.headers["ack"], transaction=transaction)
    connection.commit(transaction)


def serve(address: tuple[str, int], ca_file: str, token: str) -> None:
    """Works until the connection ends."""
    connection = stomp.Connection12([address], heartbeats=(10_000, 10_000), auto_decode=False)
    inbox = Inbox()
    connection.set_ssl([address], ca_certs=ca_file)
    connection.set_listener("inbox", inbox)
    try:
        connection.connect(passcode=token)
        connection.subscribe("/queue/texts", id="texts", ack="client-individual", headers={"activemq.prefetchSize": 10})
    except (stomp.exception.StompException, OSError):
        inbox.frames.put(None)  # ends the loop below, after any ERROR frame that gives the reason
    while frame := inbox.frames.get():
        if frame.cmd == "MESSAGE":
            work(connection, frame)
        elif frame.headers.get("mooring.error") in ("refused", "replaced"):
            sys.exit(frame.headers["message"])  # trying again would not help
        else:
            print(frame.headers["message"], file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("address", help="the gateway's stomp.listen, as HOST:PORT")
    parser.add_argument("authority", help="the file that `mooring authority` wrote")
    arguments = parser.parse_args()
    host, _, port = arguments.address.rpartition(":")
    if not port.isdigit() or "MOORING_TOKEN" not in os.environ:
        parser.error("give HOST:PORT, and a token in MOORING_TOKEN")
    while True:
        try:
            serve((host, int(port)), arguments.authority, os.environ["MOORING_TOKEN"].strip())
        except (stomp.exception.StompException, OSError):
            pass  # the gateway delivers again whatever was not committed
        print("not connected; trying again", file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    main()
