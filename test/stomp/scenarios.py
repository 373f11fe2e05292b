"""What a program on python3-stomp sees of a broker.

STOMP_ADDRESS is the broker's HOST:PORT, STOMP_PASSCODE a shared token, and STOMP_CA the
certificate to trust, if it speaks TLS. With STOMP_BROKER=activemq, each use of `expect`
takes ActiveMQ's side of a difference that docs/stomp.md lists.
"""

import logging
import os
import queue
import socket
import ssl
import threading
import time
import unittest
import uuid

import stomp

ACTIVEMQ = os.environ.get("STOMP_BROKER") == "activemq"
TIMEOUT = 15 if ACTIVEMQ else 60
HOST, PORT = os.environ["STOMP_ADDRESS"].rsplit(":", 1)

logging.disable(logging.WARNING)
only_mooring = unittest.skipIf(ACTIVEMQ, "ActiveMQ has no such thing")


def expect(mooring, activemq):
    return activemq if ACTIVEMQ else mooring


def unique(prefix=""):
    return prefix + uuid.uuid4().hex


class Client(stomp.ConnectionListener):
    def __init__(self, kind, heartbeats=(0, 0), sized=True, passcode=None, **headers):
        self.messages, self.answers, self.beats = queue.Queue(), queue.Queue(), queue.Queue()
        self.closed = threading.Event()
        address = [(HOST, int(PORT))]
        beating = {} if kind is stomp.Connection10 else {"heartbeats": heartbeats, "heart_beat_receive_scale": 100}
        self.conn = kind(address, auto_decode=False, auto_content_length=sized, **beating)
        if os.environ.get("STOMP_CA"):
            self.conn.set_ssl(address, ca_certs=os.environ["STOMP_CA"])
        self.conn.set_listener("test", self)
        self.watch_beats()
        self.conn.connect("anyone", passcode or os.environ["STOMP_PASSCODE"], headers=headers)
        self.greeting = self.answers.get(timeout=TIMEOUT)

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self.answers.put(frame)

    on_error = on_connected = on_receipt

    def watch_beats(self):
        """Counts heart-beats as they are read.

        on_heartbeat would not do. Once stomp.py has read two beats together, it reports no more until a frame comes.
        """
        receive = self.conn.transport.receive

        def counting_receive():
            data = receive()
            if data and not data.strip(b"\n"):
                for _ in data:
                    self.beats.put(None)
            return data

        self.conn.transport.receive = counting_receive

    def on_disconnected(self):
        self.closed.set()

    def attempt(self, verb, *args, **headers):
        """Sends a frame, and returns its RECEIPT or ERROR."""
        receipt = unique()
        getattr(self.conn, verb)(*args, receipt=receipt, **headers)
        answer = self.answers.get(timeout=TIMEOUT)
        assert answer.headers.get("receipt-id") == receipt, answer
        if answer.cmd == "ERROR" and not ACTIVEMQ:
            assert self.closed.wait(TIMEOUT), "an ERROR must end the connection"
        return answer

    def do(self, verb, *args, **headers):
        answer = self.attempt(verb, *args, **headers)
        assert answer.cmd == "RECEIPT", answer.headers

    def send(self, destination, *bodies, **headers):
        for body in bodies:
            self.do("send", destination, body, headers={k.replace("_id", "-id").replace("_to", "-to"): v for k, v in headers.items()})

    def subscribe(self, destination, ack="auto", id="s", headers=None, **more):
        self.do("subscribe", destination, id, ack, headers=headers, **more)

    def settle(self, verb, message, **more):
        h = message.headers
        self.do(verb, *([h["ack"]] if self.greeting.headers["version"] == "1.2" else [h["message-id"], h["subscription"]]), **more)

    def next(self):
        return self.messages.get(timeout=TIMEOUT)

    def bodies(self, count):
        return [self.next().body.decode() for _ in range(count)]

    def leave(self):
        if not self.closed.is_set() and self.conn.is_connected():
            self.conn.disconnect()
            self.closed.wait(TIMEOUT)

    def vanish(self):
        self.conn.transport.disconnect_socket()
        self.closed.set()


class Version12(unittest.TestCase):
    kind, version = stomp.Connection12, "1.2"

    def connect(self, **options):
        client = Client(self.kind, **options)
        self.addCleanup(client.leave)
        return client

    def setUp(self):
        self.a, self.queue, self.topic = self.connect(), unique("/queue/"), unique("/topic/")

    def rest(self):
        """Returns the bodies that the queue still holds."""
        reader = self.connect()
        reader.send(self.queue, "end", priority="0")
        reader.subscribe(self.queue)
        bodies = list(iter(lambda: reader.next().body.decode(), "end"))
        reader.leave()
        return bodies

    def test_a_queue_keeps_order_and_headers(self):
        self.assertEqual(self.a.greeting.headers["version"], self.version)
        self.a.do("send", self.queue, "één".encode(), "text/plain", type="greeting", colour="red", headers={"correlation-id": "c1"})
        self.a.send(self.queue, "two", "")
        self.a.subscribe(self.queue)
        first = self.a.next()
        want = {"destination": self.queue, "subscription": "s", "content-type": "text/plain", "type": "greeting",
                "colour": "red", "correlation-id": "c1", "priority": "4", "expires": "0"}
        self.assertEqual({key: first.headers.get(key) for key in want}, want)
        self.assertAlmostEqual(int(first.headers["timestamp"]) / 1000, time.time(), delta=TIMEOUT)
        self.assertEqual([first.body.decode()] + self.a.bodies(2), ["één", "two", ""])
        self.a.leave()
        self.assertEqual(self.rest(), [])

    def test_a_bare_name_is_a_queue(self):
        self.a.send(self.queue.removeprefix("/queue/"), "hello")
        self.assertEqual(self.rest(), ["hello"])

    def test_headers_are_escaped(self):
        value = "a:b\nc\\d é" + ("\re" if self.version == "1.2" else "")
        self.a.send(self.queue, "x", note=value, padded=" x ")
        self.a.subscribe(self.queue)
        headers = self.a.next().headers
        self.assertEqual((headers["note"], headers["padded"]), (value, " x "))

    def test_bodies_are_binary_with_a_length_and_text_without(self):
        body = bytes(range(256)) * 1000
        self.a.send(self.queue, body)
        self.connect(sized=False).send(self.queue, "text")
        self.a.subscribe(self.queue)
        binary, text = self.a.next(), self.a.next()
        self.assertEqual((binary.body, binary.headers["content-length"]), (body, "256000"))
        self.assertEqual((text.body, text.headers.get("content-length")), (b"text", None))

    def test_a_topic_gives_each_a_copy_but_not_with_no_local(self):
        b = self.connect()
        self.a.subscribe(self.topic, headers={"activemq.noLocal": "true"})
        b.subscribe(self.topic, "client")
        self.a.send(self.topic, "from a")
        b.send(self.topic, "from b")
        self.assertEqual(self.a.bodies(1), ["from b"])
        b.settle("ack", b.next())
        self.assertEqual(b.bodies(1), ["from b"])

    def settle_second_of_three(self, mode, verb):
        self.a.send(self.queue, "1", "2", "3")
        self.a.subscribe(self.queue, mode)
        self.a.settle(verb, [self.a.next() for _ in range(3)][1])

    def test_client_acknowledges_all_so_far(self):
        self.settle_second_of_three("client", "ack")
        self.a.leave()
        self.assertEqual(self.rest(), ["3"])

    def test_client_individual_acknowledges_one(self):
        self.settle_second_of_three("client-individual", "ack")
        self.a.leave()
        self.assertEqual(self.rest(), ["1", "3"])

    def test_nack(self):
        self.settle_second_of_three("client-individual", "nack")
        if ACTIVEMQ:
            self.a.leave()
            self.assertEqual(self.rest(), ["1", "3"])
        else:
            again = self.a.next()
            self.assertEqual((again.body, again.headers["redelivered"], again.headers["JMSXDeliveryCount"]), (b"2", "true", "2"))

    @only_mooring
    def test_nack_in_client_mode_covers_all_so_far(self):
        self.settle_second_of_three("client", "nack")
        self.assertEqual(sorted(self.a.bodies(2)), ["1", "2"])

    def test_what_a_vanished_client_held_comes_again(self):
        self.a.send(self.queue, "work")
        self.a.subscribe(self.queue, "client")
        first = self.a.next()
        self.a.vanish()
        b = self.connect()
        b.subscribe(self.queue)
        again = b.next()
        self.assertEqual(again.headers["message-id"], first.headers["message-id"])
        self.assertEqual((first.headers.get("redelivered"), again.headers.get("redelivered")), (None, "true"))

    def test_unsubscribe_gives_back(self):
        self.a.send(self.queue, "held")
        self.a.subscribe(self.queue, "client")
        self.a.next()
        self.a.do("unsubscribe", "s")
        self.a.send(self.queue, "later")
        self.assertEqual(self.rest(), ["held", "later"])

    def test_prefetch_counts_messages_of_any_size(self):
        self.a.send(self.queue, "1" * 200_000, "2" * 200_000, "3", "4")
        self.a.subscribe(self.queue, "client-individual", headers={"activemq.prefetchSize": "2"})
        self.a.next()
        self.a.settle("ack", self.a.next())
        self.assertEqual(self.a.bodies(1), ["3"])
        self.assertEqual(self.rest(), ["4"])

    def test_transactions_interleave(self):
        for name in "kept", "dropped":
            self.a.do("begin", name)
        for name in "kept", "dropped", "kept":
            self.a.send(self.queue, name, transaction=name)
        self.assertEqual(self.rest(), [])
        self.a.do("abort", "dropped")
        self.a.do("commit", "kept")
        self.assertEqual(self.rest(), ["kept", "kept"])

    def test_a_transaction_acknowledges_more_than_its_prefetch(self):
        self.a.send(self.queue, "1", "2", "3")
        self.a.subscribe(self.queue, "client-individual", headers={"activemq.prefetchSize": "1"})
        self.a.do("begin", "t")
        for _ in range(3):
            self.a.settle("ack", self.a.next(), transaction="t")
        self.a.do("commit", "t")
        self.a.leave()
        self.assertEqual(self.rest(), [])

    def test_abort_leaves_a_message_to_be_acknowledged_again(self):
        self.a.send(self.queue, "1", "2")
        self.a.subscribe(self.queue, "client-individual")
        messages = self.a.next(), self.a.next()
        self.a.do("begin", "t")
        for message in messages:
            self.a.settle("ack", message, transaction="t")
        self.a.do("abort", "t")
        self.a.settle("ack", messages[0])
        self.a.leave()
        self.assertEqual(self.rest(), ["2"])

    def test_leaving_aborts(self):
        self.a.do("begin", "t")
        self.a.send(self.queue, "never", transaction="t")
        self.a.leave()
        self.assertEqual(self.rest(), [])

    def test_heart_beats(self):
        b = self.connect(heartbeats=(30_000, 100))
        self.assertEqual(b.greeting.headers["heart-beat"], "100,30000")
        for _ in range(5):
            b.beats.get(timeout=TIMEOUT)
        b.send(self.queue, "alive")

    def selects(self, selector, **headers):
        destination = unique("/topic/")
        self.a.subscribe(destination, id=destination, selector=f"({selector}) OR last = 'yes'")
        self.a.send(destination, "probe", **headers)
        self.a.send(destination, "last", last="yes")
        return list(iter(lambda: self.a.next().body, b"last")) == [b"probe"]

    def test_selectors_read_text_as_numbers(self):
        for selector, headers, want in [
            ("n > 9", {"n": "10"}, True), ("n > 9", {"n": "9"}, False), ("n = 10", {"n": "010"}, True),
            ("n = '10'", {"n": "010"}, False), ("n BETWEEN 1 AND 3", {"n": "2"}, True), ("n > 1.5", {"n": "2.5"}, True),
            ("n > 1", {"n": "many"}, False), ("n > 1", {}, False),
            ("ok = TRUE", {"ok": "true"}, True), ("ok = FALSE", {"ok": "no"}, True),
            ("JMSType = 'a' AND JMSPriority = 7 AND JMSCorrelationID = 'c'", {"type": "a", "priority": "7", "correlation_id": "c"}, True),
            ("city LIKE 'Ams%' AND city IN ('Amsterdam')", {"city": "Amsterdam"}, True),
            ("n > 1", {"n": "2.5"}, expect(True, False)),
            ("n > 1", {"n": "3000000000"}, expect(True, False)),
            ("n > m", {"n": "10", "m": "9"}, expect(True, False)),
            ("n + 1 = 3", {"n": "2"}, expect(True, False)),
        ]:
            with self.subTest(selector=selector, headers=headers):
                self.assertEqual(self.selects(selector, **headers), want)

    def test_multiplying_text(self):
        if ACTIVEMQ:
            self.assertRaisesRegex(AssertionError, "Cannot call multiply", self.selects, "n * 2 = 5", n="2.5")
        else:
            self.assertTrue(self.selects("n * 2 = 5", n="2.5"))

    def test_browse(self):
        for n in range(12):
            self.a.send(self.queue, str(n).ljust(20_000), n=str(n))
        self.a.subscribe(self.queue, browser="true", selector="n >= 2")
        self.assertEqual([int(body) for body in self.a.bodies(10)], list(range(2, 12)))
        self.assertEqual(self.a.next().headers.get("browser"), "end")
        self.a.do("unsubscribe", "s")
        self.assertEqual(len(self.rest()), 12)

    def test_durable_subscriptions_belong_to_a_client_id(self):
        durable, ids = {"activemq.subscriptionName": "news"}, [{"client-id": unique()} for _ in range(2)]

        def attend(client_id):
            client = self.connect(**client_id)
            client.subscribe(self.topic, headers=durable, selector="n > 9")
            return client

        for client_id in ids:
            attend(client_id).leave()
        for n in "9", "10":
            self.a.send(self.topic, n, n=n, persistent="true")
        first, second = map(attend, ids)
        self.assertEqual((first.bodies(1), second.bodies(1)), (["10"], ["10"]))

        first.do("unsubscribe", "s")
        first.do("unsubscribe", "s", headers=durable)
        first.leave()
        self.a.send(self.topic, "missed", n="11", persistent="true")
        first = attend(ids[0])
        self.a.send(self.topic, "fresh", n="12", persistent="true")
        self.assertEqual(first.bodies(1), ["fresh"])

    def test_priority(self):
        for priority in "1", "9", "5":
            self.a.send(self.queue, priority, priority=priority)
        self.a.subscribe(self.queue)
        self.assertEqual([self.a.next().headers["priority"] for _ in range(3)], expect(["9", "5", "1"], ["1", "9", "5"]))

    def test_expiry(self):
        now = int(time.time() * 1000)
        for body, expires in ("past", now - 5000), ("soon", now + 100), ("late", now + 3_600_000):
            self.a.send(self.queue, body, expires=str(expires))
        time.sleep(0.3)
        self.a.subscribe(self.queue)
        message = self.a.next()
        self.assertEqual(message.body, b"late")
        self.assertAlmostEqual(int(message.headers["expires"]), now + 3_600_000, delta=5000)

    def test_delay(self):
        self.a.subscribe(self.queue)
        began = time.time()
        self.a.send(self.queue, "delayed", AMQ_SCHEDULED_DELAY="300")
        self.assertEqual(self.a.bodies(1), ["delayed"])
        self.assertGreater(time.time() - began, 0.29)

    def test_persistence(self):
        self.a.subscribe(self.queue)
        for headers, want in ({"persistent": "true"}, "true"), ({"persistent": "false"}, None), ({}, expect("true", None)):
            self.a.send(self.queue, "x", **headers)
            self.assertEqual(self.a.next().headers.get("persistent"), want)

    def test_request_and_reply_by_temporary_destination(self):
        worker, stranger = self.connect(), self.connect()
        worker.subscribe(self.queue)
        for kind in "temp-queue", "temp-topic":
            replies = f"/{kind}/replies"
            for client in stranger, self.a:
                client.subscribe(replies, id=kind)
            self.a.send(self.queue, "ping", reply_to=replies, correlation_id="7")
            request = worker.next().headers
            self.assertRegex(request["reply-to"], f"^/remote-{kind}/")
            worker.send(request["reply-to"], "pong", correlation_id=request["correlation-id"])
            reply = self.a.next()
            self.assertEqual((reply.body, reply.headers["correlation-id"], reply.headers["destination"]), (b"pong", "7", replies))
            stranger.send(replies, "mine")
            self.assertEqual(stranger.bodies(1), ["mine"])

    def test_a_reply_to_a_caller_that_has_left_harms_no_worker(self):
        worker = self.connect()
        self.a.subscribe("/temp-queue/replies")
        self.a.send(self.queue, "ping", reply_to="/temp-queue/replies")
        self.a.leave()
        worker.subscribe(self.queue, "client")
        request = worker.next()
        self.assertEqual(worker.attempt("send", request.headers["reply-to"], "pong").cmd, expect("RECEIPT", "ERROR"))
        if ACTIVEMQ:
            return
        worker.do("begin", "t")
        worker.send(request.headers["reply-to"], "pong", transaction="t")
        worker.send(self.queue, "done", transaction="t")
        worker.settle("ack", request, transaction="t")
        worker.do("commit", "t")
        worker.leave()
        self.assertEqual(self.rest(), ["done"])

    def test_an_error_names_its_cause(self):
        answer = self.a.attempt("subscribe", self.queue, "s", selector="n >")
        self.assertEqual(answer.cmd, "ERROR")
        self.assertIn(expect("column 4", "n >"), answer.headers["message"])
        if ACTIVEMQ:
            self.a.send(self.queue, "still connected")
        else:
            self.assertTrue(self.a.closed.wait(TIMEOUT))

    def test_what_mooring_lacks_is_refused(self):
        lacking = [(self.queue + ".>", {}), (self.queue, {"activemq.priority": "5"}), ("/topic/ActiveMQ.Advisory.Connection", {})]
        for destination, headers in lacking:
            self.assertEqual(self.connect().attempt("subscribe", destination, "s", headers=headers).cmd, expect("ERROR", "RECEIPT"))

    def received(self, client, count):
        """Returns the destination and the body of each of a client's next messages, sorted."""
        return sorted((m.headers["destination"], m.body.decode()) for m in (client.next() for _ in range(count)))

    def test_wildcards_go_by_levels(self):
        one, rest = self.connect(), self.connect()
        one.subscribe(self.topic + ".*.gps")
        rest.subscribe(self.topic + ".>")
        for suffix in "x", "", ".car1", ".car1.gps.raw", ".car1.gps":
            self.a.send(self.topic + suffix, "moved")
        self.assertEqual(self.received(one, 1), [(self.topic + ".car1.gps", "moved")])
        self.assertEqual(self.received(rest, 4), [(self.topic + s, "moved") for s in ("", ".car1", ".car1.gps", ".car1.gps.raw")])

    def test_a_durable_subscription_can_have_a_wildcard(self):
        client_id, durable = {"client-id": unique()}, {"activemq.subscriptionName": "cars"}
        first = self.connect(**client_id)
        first.subscribe(self.topic + ".>", headers=durable)
        first.leave()
        for car in "123":
            self.a.send(self.topic + ".car" + car, car, persistent="true")
        second = self.connect(**client_id)
        second.subscribe(self.topic + ".>", headers=durable)
        self.assertEqual(self.received(second, 3), [(self.topic + ".car" + car, car) for car in "123"])

    def test_a_list_of_destinations_is_sent_to(self):
        self.a.subscribe(self.topic)
        self.a.send(self.queue + "," + self.topic, "to both")
        self.assertEqual(self.a.bodies(1) + self.rest(), ["to both", "to both"])

    def test_a_list_of_destinations_is_subscribed_to(self):
        other = unique("/queue/")
        self.a.send(self.queue, "1")
        self.a.send(other, "2")
        self.a.subscribe(self.queue + "," + other, "client-individual")
        messages = [self.a.next(), self.a.next()]
        self.assertCountEqual([m.headers["destination"] for m in messages], [self.queue, other])
        for message in messages:
            self.a.settle("ack", message)
        self.a.do("unsubscribe", "s")
        self.assertEqual(self.rest(), [])

    def test_each_group_of_consumers_shares_a_virtual_topic(self):
        topic = unique("VirtualTopic.")
        away, workers = self.connect(), [self.connect(), self.connect()]
        away.subscribe("/queue/Consumer.B." + topic)
        away.leave()
        for worker in workers:
            worker.subscribe("/queue/Consumer.A." + topic)
        self.a.send("/topic/" + topic, "1", "2", persistent="true")
        self.assertCountEqual(workers[0].bodies(1) + workers[1].bodies(1), ["1", "2"])
        self.a.subscribe("/queue/Consumer.B." + topic)
        self.assertEqual(self.received(self.a, 2), [("/queue/Consumer.B." + topic, body) for body in "12"])

    def test_a_group_stays_with_one_consumer_until_that_goes(self):
        workers = [self.connect(), self.connect()]
        for worker in workers:
            worker.messages = workers[0].messages
            worker.subscribe(self.queue, "client", id=str(workers.index(worker)))
        self.a.send(self.queue, "0", "1", "2", "3", JMSXGroupID="car-1")
        first = [workers[0].next() for _ in range(4)]
        owner = first[0].headers["subscription"]
        self.assertEqual([(m.headers["subscription"], m.body.decode()) for m in first], [(owner, body) for body in "0123"])
        self.assertEqual(first[0].headers.get("JMSXGroupID"), expect("car-1", None))
        workers[int(owner)].settle("ack", first[0])
        workers[int(owner)].leave()
        self.assertEqual(workers[0].bodies(3), ["1", "2", "3"])

    def test_a_rejection_in_a_group(self):
        self.a.send(self.queue, "1", "2", JMSXGroupID="g")
        self.a.subscribe(self.queue, "client-individual", headers={"activemq.prefetchSize": "1"})
        self.a.settle("nack", self.a.next())
        self.assertEqual(self.a.bodies(1), [expect("1", "2")])

    def test_an_exclusive_consumer_has_a_standby(self):
        active, standby = self.connect(), self.connect()
        for consumer in active, standby:
            consumer.subscribe(self.queue, "client", headers={"activemq.exclusive": "true"})
        self.a.send(self.queue, "1", "2", "3")
        self.assertEqual(active.bodies(3), ["1", "2", "3"])
        active.leave()
        self.assertEqual(standby.bodies(3), ["1", "2", "3"])

    def test_a_retroactive_subscriber_gets_the_retained_value(self):
        self.a.send(self.topic, "old", "new", **{"ActiveMQ.Retain": "true"})
        self.a.subscribe(self.topic, headers={"activemq.retroactive": "true"})
        message = self.a.next()
        self.assertEqual((message.body, message.headers.get("ActiveMQ.Retained")), (b"new", "true"))

    def test_a_message_is_scheduled_for_a_time(self):
        self.a.send(self.queue, "tomorrow", AMQ_SCHEDULED_TIME=str(int(time.time() + 86400) * 1000))
        self.a.send(self.queue, "overdue", AMQ_SCHEDULED_TIME="1")
        self.assertEqual(self.rest(), expect(["overdue"], ["tomorrow", "overdue"]))

    def test_selectors_see_the_group(self):
        for car in "12":
            self.a.send(self.queue, car, JMSXGroupID="car-" + car)
        self.a.subscribe(self.queue, selector="JMSXGroupID = 'car-2'")
        self.assertEqual(self.a.bodies(1), ["2"])

    def test_acknowledging_in_an_automatic_subscription(self):
        self.a.send(self.queue, "1")
        self.a.subscribe(self.queue)
        names = [self.a.next().headers["message-id"]] + ([] if self.version == "1.2" else ["s"])
        self.assertEqual(self.a.attempt("ack", *names).cmd, expect("RECEIPT", "ERROR"))

    def test_a_client_of_version_1_0(self):
        old = Client(stomp.Connection10)
        self.addCleanup(old.leave)
        self.assertEqual(old.greeting.headers["version"], "1.0")
        old.send(self.queue, "1", "2", path="c:\\temp")
        old.do("subscribe", self.queue, ack="client")
        first = old.next()
        self.assertEqual((first.body, first.headers["path"]), (b"1", "c:\\temp"))
        old.do("ack", first.headers["message-id"])
        old.do("unsubscribe", self.queue)
        self.assertEqual(self.rest(), ["2"])

    def test_an_unknown_transaction_is_an_error(self):
        self.assertEqual(self.a.attempt("commit", "never begun").cmd, "ERROR")

    def test_acknowledging_twice(self):
        self.a.send(self.queue, "1")
        self.a.subscribe(self.queue, "client-individual")
        message = self.a.next()
        self.a.settle("ack", message)
        if ACTIVEMQ:
            self.assertRaises(AssertionError, self.a.settle, "ack", message)
        else:
            self.a.settle("ack", message)

    @unittest.skipUnless(os.environ.get("STOMP_CA"), "without TLS")
    def test_the_certificate_verifies_by_name(self):
        context = ssl.create_default_context(cafile=os.environ["STOMP_CA"])
        context.verify_flags |= ssl.VERIFY_X509_STRICT

        def shake(name):
            with socket.create_connection((HOST, int(PORT))) as conn:
                context.wrap_socket(conn, server_hostname=name).close()

        shake(HOST)
        shake("localhost")
        self.assertRaises(ssl.SSLCertVerificationError, shake, "elsewhere.example")

    @only_mooring
    def test_a_wrong_passcode_is_refused(self):
        greeting = self.connect(passcode="guest").greeting
        self.assertEqual((greeting.cmd, greeting.headers["mooring.error"]), ("ERROR", "refused"))

    @only_mooring
    def test_an_agent_is_asked(self):
        self.a.subscribe("/temp-queue/replies")
        for call in "send", "request":
            self.a.send("/agent/echo", call, reply_to="/temp-queue/replies", correlation_id=call, **{"mooring.call": call})
            reply = self.a.next()
            self.assertEqual((reply.body.decode(), reply.headers["correlation-id"], reply.headers["JMSXUserID"]), (call.upper(), call, "echo"))


class Version11(Version12):
    kind, version = stomp.Connection11, "1.1"


if __name__ == "__main__":
    unittest.main(warnings="ignore")
