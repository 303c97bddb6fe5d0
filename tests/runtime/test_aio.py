"""What only the asyncio clients can do. What they share is tested with the blocking ones."""

import asyncio
import signal

import pytest

from helpers import labels_of, paused
from kaadar.aio import Client, Subscriber


async def slowly(frames):
    for frame in frames:
        await asyncio.sleep(0)
        yield frame


def test_tasks_share_a_client_and_each_gets_its_own_answer(server, classifier, chips):
    async def main():
        async with Client(server.frames) as client:
            return await asyncio.gather(*map(client.classify, [*chips, *chips]))

    assert labels_of(asyncio.run(main())) == 2 * labels_of(classifier.classify(chips))


def test_an_async_source_streams_beside_a_subscriber(server, classifier, chips):
    async def main():
        async with Client(server.frames) as client, Subscriber(server.decisions) as subscriber:
            heard = asyncio.gather(*(anext(subscriber) for _ in chips))
            return [decision async for decision in client.stream(slowly(chips))], await heard

    streamed, heard = asyncio.run(main())
    assert labels_of(streamed) == labels_of(classifier.classify(chips))
    assert sorted(heard, key=lambda decision: decision.seq) == streamed


def test_answers_come_while_an_async_source_pauses_and_before_its_error(server, chips):
    async def main():
        seqs, all_seen = [], asyncio.Event()

        async def source():
            for chip in chips[:10]:
                yield chip
            await all_seen.wait()
            for chip in chips[:70]:
                yield chip
            raise OSError("unplugged")

        async with Client(server.frames) as client:
            try:
                async for decision in client.stream(source()):
                    seqs.append(decision.seq)
                    if len(seqs) == 10:
                        all_seen.set()
            except OSError as error:
                return seqs, str(error)

    assert asyncio.run(asyncio.wait_for(main(), 20)) == (list(range(80)), "unplugged")


def test_an_async_source_that_was_left_can_be_streamed_again(server, chips):
    async def main():
        source = slowly(chips)
        async with Client(server.frames) as client:
            async for decision in client.stream(source):
                if decision.seq == 3:
                    break
            last = [decision async for decision in client.stream(source)][-1]
            return last.seq, (await client.sync())["decided"]

    assert asyncio.run(main()) == (len(chips) - 1, len(chips))


def test_a_cancelled_call_blocks_no_task_and_spoils_no_later_call(server, chips):
    async def main():
        async with Client(server.frames) as client, Subscriber(server.decisions) as subscriber:
            with paused(server):
                for call in (client.classify(chips[0]), subscriber.receive()):
                    with pytest.raises(asyncio.TimeoutError):
                        await asyncio.wait_for(call, 0.1)
            last = await client.classify(chips[-1])
            return last.nearest, [(await subscriber.receive(10)).seq for _ in range(2)]

    assert asyncio.run(main()) == ("truck", [0, 1])


def test_waiting_tasks_carry_on_through_a_restart(serve, chips, tmp_path):
    endpoints = {"frames": f"ipc://{tmp_path}/f", "decisions": f"ipc://{tmp_path}/d"}
    server = serve(**endpoints)

    async def main():
        async with Client(server.frames) as client:
            await client.classify(chips[0])
            server.process.send_signal(signal.SIGSTOP)
            waiting = asyncio.gather(*map(client.classify, chips[-5:]))
            await asyncio.sleep(0)
            server.process.kill()
            server.process.wait()
            await asyncio.to_thread(serve, **endpoints)
            return await waiting

    assert [(d.seq, d.nearest) for d in asyncio.run(main())] == [(n, "truck") for n in range(1, 6)]
