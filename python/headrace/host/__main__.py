import asyncio
import os

from headrace.host.processes import adopt_orphans
from headrace.host.server import serve
from headrace.host.zygote import Zygote


def main() -> None:
    # Whatever else reads descriptor 0 or writes 1, in any language, cannot reach the protocol.
    requests, replies = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    zygote = Zygote(closing=(requests, replies))
    adopt_orphans()
    asyncio.run(serve(zygote, requests, replies))


if __name__ == "__main__":
    main()
