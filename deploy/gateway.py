"""Forward one port as plain TCP, as a load balancer would: python gateway.py HOST PORT.

Ray listens on every interface of its machine. So the coordinator, which is a Ray node, stays off
the sites' network, and this stands in for it there.
"""

import asyncio
import sys
from contextlib import closing, suppress


async def pour(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()


async def serve(host: str, port: int) -> None:
    async def forward(from_site: asyncio.StreamReader, to_site: asyncio.StreamWriter) -> None:
        with closing(to_site), suppress(OSError):
            from_host, to_host = await asyncio.open_connection(host, port)
            await asyncio.gather(pour(from_site, to_host), pour(from_host, to_site))

    server = await asyncio.start_server(forward, port=port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], int(sys.argv[2])))
