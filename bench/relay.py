"""A loopback relay that adds a round-trip time between ballast and a server."""

import asyncio
import threading
from dataclasses import replace

from harness import Database, free_port

# At most 6 MB are in flight each way, like Linux's largest receive window.
PIECE = 256 * 1024
PIECES_IN_FLIGHT = 24


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    clock = asyncio.get_running_loop().time
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(PIECES_IN_FLIGHT)

    async def deliver() -> None:
        while True:
            due, data = await under_way.get()
            await asyncio.sleep(due - clock())
            if not data or writer.is_closing():
                return writer.close()
            writer.write(data)
            await writer.drain()

    async def take() -> None:
        try:
            while data := await reader.read(PIECE):
                await under_way.put((clock() + delay, data))
        finally:
            await under_way.put((clock() + delay, b""))

    await asyncio.gather(deliver(), take(), return_exceptions=True)


def far_away(database: Database, round_trip_ms: float) -> Database:
    """The same database, reached through a relay that lasts as long as the process."""
    port, listening = free_port(), threading.Event()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", database.server.port,
                                                          limit=PIECE)
        await asyncio.gather(_carry(reader, requests, round_trip_ms / 2000),
                             _carry(answers, writer, round_trip_ms / 2000))

    async def serve() -> None:
        server = await asyncio.start_server(connect, "127.0.0.1", port, limit=PIECE)
        listening.set()
        await server.serve_forever()

    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    listening.wait()
    return replace(database, options=f"port={port}")
