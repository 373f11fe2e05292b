"""Publishes one message with python3-stomp, and exits with the text of an ERROR frame if it gets one.

Arguments: HOST:PORT TOPIC USER PASSWORD CA-FILE [CERTIFICATE-FILE KEY-FILE]
"""

import queue
import sys

import stomp

address, topic, user, password, authority = sys.argv[1:6]
certificate, key = sys.argv[6:] or (None, None)
host, port = address.rsplit(":", 1)
answers = queue.Queue()


class Listener(stomp.ConnectionListener):
    def on_receipt(self, frame):
        answers.put(frame)

    on_error = on_connected = on_receipt


def expect_success():
    frame = answers.get(timeout=120)
    if frame.cmd == "ERROR":
        sys.exit(frame.body)


servers = [(host, int(port))]
connection = stomp.Connection12(servers)
connection.set_ssl(servers, ca_certs=authority, cert_file=certificate, key_file=key)
connection.set_listener("answers", Listener())
connection.connect(user or None, password or None)
expect_success()
connection.send("/topic/" + topic, "hello", receipt="sent")
expect_success()
