"""Lets client_python_test.go drive clients of python3-paho-mqtt.

It prints a loopback address. Each connection to that controls one MQTT client, with a line of JSON for each call and each event.
A call is [METHOD, ARGUMENT], and gets {"Answer": ...} once the gateway has answered. The other events are {"Message": ...} and
{"Ended": ...}. The fields are those of the types in client_library_test.go.
"""

import base64
import contextlib
import json
import socket
import socketserver
import threading

from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCodes
from paho.mqtt.subscribeoptions import SubscribeOptions

# These map Paho's name of a property to the Go field that has its value.
CONNECT_PROPERTIES = {name: name for name in ("ReceiveMaximum", "MaximumPacketSize", "TopicAliasMaximum", "AuthenticationMethod")}
PUBLISH_PROPERTIES = {
    "PayloadFormatIndicator": "PayloadFormat",
    "MessageExpiryInterval": "Expiry",
    "TopicAlias": "Alias",
    "ContentType": "ContentType",
    "ResponseTopic": "ResponseTopic",
}


def answer(code, properties=None):
    """Paho gives a code as a number in 3.1.1, and as an object in MQTT 5."""
    return {"Code": getattr(code, "value", code), "Text": getattr(properties, "ReasonString", "")}


class Client(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.writing = threading.Lock()
        self.aliases = {}
        with contextlib.suppress(ConnectionResetError):  # A scenario may end with an event unread.
            for line in self.rfile:
                method, argument = json.loads(line)
                getattr(self, method)(argument)

    def report(self, **event):
        with self.writing, contextlib.suppress(OSError):  # The scenario may have ended.
            self.wfile.write(json.dumps(event).encode() + b"\n")

    def properties(self, packet_type, fields, names):
        """Returns the properties whose fields are not zero, or None in 3.1.1."""
        if not self.v5:
            return None
        properties = Properties(packet_type)
        for name, field in names.items():
            if fields[field]:
                setattr(properties, name, fields[field])
        return properties

    def connect(self, login):
        self.v5 = login["Version"] == mqtt.MQTTv5
        clean = not login["Persistent"]
        self.client = mqtt.Client(
            login["ClientID"], clean_session=None if self.v5 else clean, protocol=login["Version"],
            transport="websockets" if login["WebSocket"] else "tcp", reconnect_on_failure=False)
        self.client.tls_set(login["CAFile"])
        self.client.username_pw_set("any", login["Token"])
        for callback in "on_connect", "on_subscribe", "on_unsubscribe", "on_publish", "on_message", "on_disconnect":
            setattr(self.client, callback, getattr(self, callback))
        if will := login["Will"]:
            delay = self.properties(PacketTypes.WILLMESSAGE, login, {"WillDelayInterval": "WillDelay"})
            self.client.will_set(will["Topic"], will["Payload"], will["QoS"], will["Retain"], delay)

        options = {}
        if self.v5:
            options = {"clean_start": clean, "properties": self.properties(PacketTypes.CONNECT, login, CONNECT_PROPERTIES)}
            if login["Persistent"]:
                options["properties"].SessionExpiryInterval = 3600
        host, port = login["Address"].rsplit(":", 1)
        self.client.connect(host, int(port), **options)
        if not login["WebSocket"]:  # Otherwise a packet that follows an acknowledgement waits for 40 ms.
            self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.client.loop_start()

    def subscribe(self, s):
        if not self.v5:
            self.client.subscribe(s["Filter"], s["QoS"])
            return
        options = SubscribeOptions(s["QoS"], s["NoLocal"], s["RetainAsPublished"], s["RetainHandling"])
        properties = self.properties(PacketTypes.SUBSCRIBE, s, {"SubscriptionIdentifier": "Identifier"})
        self.client.subscribe(s["Filter"], options=options, properties=properties)

    def unsubscribe(self, topic_filter):
        self.client.unsubscribe(topic_filter)

    def publish(self, m):
        properties = self.properties(PacketTypes.PUBLISH, m, PUBLISH_PROPERTIES)
        if m["Correlation"]:
            properties.CorrelationData = base64.b64decode(m["Correlation"])
        if m["User"]:
            properties.UserProperty = [tuple(pair) for pair in m["User"]]
        self.client.publish(m["Topic"], m["Payload"], m["QoS"], m["Retain"], properties)

    def disconnect(self, _):
        self.client.on_disconnect = None
        self.client.disconnect()
        self.client.loop_stop()
        self.report(Answer={})

    def on_connect(self, _client, _data, flags, code, properties=None):
        assigned = getattr(properties, "AssignedClientIdentifier", "")
        self.report(Answer={**answer(code, properties), "SessionPresent": bool(flags["session present"]), "AssignedID": assigned})

    def on_subscribe(self, _client, _data, _id, codes, properties=None):
        self.report(Answer=answer(codes[0], properties))

    def on_unsubscribe(self, _client, _data, _id, properties=None, code=0):
        self.report(Answer=answer(code, properties))

    def on_publish(self, _client, _data, _id):
        self.report(Answer={})

    def on_message(self, _client, _data, received):
        properties = vars(received.properties) if self.v5 else {}
        m = {field: properties.get(name) for name, field in PUBLISH_PROPERTIES.items()}
        m.update(Topic=received.topic, Payload=received.payload.decode(), QoS=received.qos, Retain=bool(received.retain))
        m["User"] = properties.get("UserProperty")
        m["Identifier"] = properties.get("SubscriptionIdentifier", [0])[0]
        if "CorrelationData" in properties:
            m["Correlation"] = base64.b64encode(properties["CorrelationData"]).decode()
        if m["Alias"]:  # Paho leaves topic aliases to the program.
            m["Topic"] = m["Topic"] or self.aliases[m["Alias"]]
            self.aliases[m["Alias"]] = m["Topic"]
        self.report(Message=m)

    def on_disconnect(self, _client, _data, code, properties=None):
        self.report(Ended=answer(code, properties) if isinstance(code, ReasonCodes) else {"Lost": True})


if __name__ == "__main__":
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Client) as server:
        print("%s:%d" % server.server_address, flush=True)
        server.serve_forever()
