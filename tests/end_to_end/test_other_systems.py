"""What Windows lacks is taken away here, as far as Linux allows."""

import asyncio
import os
import subprocess
from asyncio.proactor_events import BaseProactorEventLoop

import numpy as np

from helpers import KAADAR, labels_of
from kaadar import Client, aio

AS_ON_WINDOWS = (
    "import os, select, signal, sys, click, zmq, kaadar.cli.serve, kaadar.server.loop; "
    "del os.sched_yield, os.nice, select.poll, signal.SIGHUP; "
    "sys.modules['resource'] = None; sys.platform = 'win32'"
)


def test_the_server_needs_nothing_that_only_unix_has(serve_patched, classifier, chips):
    process, frames = serve_patched(AS_ON_WINDOWS, endpoint="tcp://127.0.0.1:*")
    with Client(frames) as client:
        assert labels_of(map(client.classify, chips)) == labels_of(classifier.classify(chips))
    process.terminate()
    assert process.wait() == 0


def test_the_asyncio_clients_work_on_a_loop_with_no_readers(server, classifier, chips, monkeypatch):
    class Proactor(asyncio.SelectorEventLoop):
        add_reader = BaseProactorEventLoop.add_reader
        remove_reader = BaseProactorEventLoop.remove_reader

    monkeypatch.setattr("kaadar.client.aio.bell.BaseProactorEventLoop", Proactor)
    monkeypatch.setattr("kaadar.client.aio.client.CHECK_SECONDS", 600)  # only a socket may wake it

    async def main():
        async with aio.Subscriber(server.decisions) as heard, aio.Client(server.frames) as client:
            answers = [await client.classify(chip) for chip in chips[::10]]
            assert answers == [await anext(heard) for _ in answers]
            return answers

    for _ in range(2):
        loop = Proactor()
        answers = loop.run_until_complete(main())
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
        assert labels_of(answers) == labels_of(classifier.classify(chips[::10]))


def test_a_name_that_the_output_cannot_spell_is_escaped(onnx_file, chips, tmp_path):
    np.save(tmp_path / "戦車.npy", chips[0])
    output = subprocess.check_output(
        [*KAADAR, "predict", onnx_file, tmp_path], env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert rb"\u6226\u8eca.npy  car" in output
