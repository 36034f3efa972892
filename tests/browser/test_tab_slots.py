import asyncio
from collections import Counter

from crawler.browser.tab_slots import TabSlots


def record_slot_counts(origins, max_slots, max_slots_per_origin):
    """Return the slots per origin at the start of each page."""
    slots, counts, samples = TabSlots(max_slots, max_slots_per_origin), Counter(), []

    async def render_page(index, origin):
        async with slots.acquire_slot(origin):
            counts[origin] += 1
            samples.append(+counts)
            for _ in range(1 + index % 5):
                await asyncio.sleep(0)
            counts[origin] -= 1

    async def render_pages():
        await asyncio.gather(*(render_page(*page) for page in enumerate(origins)))

    asyncio.run(render_pages())
    return samples


def test_an_origin_keeps_its_slot_while_it_has_pages():
    samples = record_slot_counts("abcd" * 40, 4, 4)
    assert len(samples) == 160
    assert all(max(sample.values()) == 1 for sample in samples[:120])


def test_both_limits_are_reached_and_never_exceeded():
    samples = record_slot_counts("a" * 20 + "b" * 20, 5, 3)
    assert max(sample.total() for sample in samples) == 5
    assert max(max(sample.values()) for sample in samples) == 3


def test_cancelled_waiters_leak_no_slot():
    async def cancel_waiters():
        slots = TabSlots(1, 1)

        async def use_slot():
            async with slots.acquire_slot("a"):
                return "acquired"

        async with slots.acquire_slot("a"):
            waiting, granted, last = (asyncio.create_task(use_slot()) for _ in range(3))
            await asyncio.sleep(0)
            waiting.cancel()
        granted.cancel()
        return await asyncio.wait_for(last, 10)

    assert asyncio.run(cancel_waiters()) == "acquired"
