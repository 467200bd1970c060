import asyncio
import itertools
import threading

from mklserve.api.lookups import SharedLookups


def test_requests_share_a_query_only_until_it_has_started():
    numbers, started, may_end = itertools.count(), threading.Event(), threading.Event()

    def look_up(key):
        number = next(numbers)
        started.set()
        may_end.wait()
        return key, number

    async def requests():
        lookups = SharedLookups(look_up)
        together = [asyncio.create_task(lookups("a")) for _ in range(3)]
        await asyncio.to_thread(started.wait)
        late = asyncio.create_task(lookups("a"))
        await asyncio.sleep(0)
        may_end.set()
        return await asyncio.gather(*together, late)

    assert asyncio.run(requests()) == [("a", 0)] * 3 + [("a", 1)]
