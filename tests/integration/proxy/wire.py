"""A client that sends exactly the messages it is given."""

import socket
import struct

from harness.proxy import Proxy


def message(kind, body=b""):
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def text(*strings):
    return b"".join(string.encode() + b"\0" for string in strings)


def query(sql):
    return message("Q", text(sql))


def parse(name, sql):
    return message("P", text(name, sql) + b"\0\0")


def bind(name, *values, portal=""):
    encoded = [str(value).encode() for value in values]
    return message("B", text(portal, name) + struct.pack("!HH", 0, len(values)) + b"".join(
        struct.pack("!I", len(value)) + value for value in encoded) + b"\0\0")


def describe(what, name=""):
    return message("D", what.encode() + text(name))


def close(what, name):
    return message("C", what.encode() + text(name))


def execute(portal="", rows=0):
    return message("E", text(portal) + struct.pack("!I", rows))


def run(sql, *values):
    return parse("", sql) + bind("", *values) + describe("P") + execute()


def copy_data(data):
    return message("d", data.encode())


SYNC, FLUSH, COPY_DONE = message("S"), message("H"), message("c")


class Wire:
    """libpq logs in, and then this takes over its socket."""

    def __init__(self, target):
        self.connection = (target.connect(sslmode="disable") if isinstance(target, Proxy)
                           else target.connect())
        self.socket = socket.fromfd(self.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self.socket.settimeout(60)
        self.input = self.socket.makefile("rb")

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def read(self, until="Z"):
        """The replies up to one of these types, without what differs between servers."""
        replies = []
        while head := self.input.read(5):
            kind, body = chr(head[0]), self.input.read(struct.unpack("!I", head[1:])[0] - 4)
            if kind in "EN":
                fields = {chr(field[0]): field[1:].decode() for field in body.split(b"\0") if field}
                self.last_error = fields
                replies.append((kind, fields["C"]))
            elif kind != "S":
                replies.append((kind, body[:2] if kind == "T" else body))
            if kind in until:
                break
        return replies

    def ask(self, *messages, until="Z"):
        self.send(*messages)
        return self.read(until)


def same_replies(proxy, direct, *requests):
    """Sends each request on both wires. A pair holds a request and the reply that ends it."""
    for request in requests:
        sent, until = request if isinstance(request, tuple) else (request, "Z")
        assert proxy.ask(sent, until=until) == direct.ask(sent, until=until), sent
