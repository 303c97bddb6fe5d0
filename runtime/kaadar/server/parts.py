"""Opening the sources and sinks that the settings ask for."""

from contextlib import ExitStack, closing

import zmq

from kaadar.server.listening import authenticating, listening
from kaadar.server.settings import Settings
from kaadar.server.sinks import Sink
from kaadar.server.sinks.publisher import Publisher
from kaadar.server.sources import Source
from kaadar.server.sources.router import Router
from kaadar.server.streams import StreamTable
from kaadar.wire.link import Socket


class Parts:
    """`resources` closes them. An optional part is imported only when it is asked for."""

    def __init__(self, settings: Settings, streams: StreamTable, resources: ExitStack) -> None:
        context: zmq.Context[Socket] = zmq.Context()
        resources.callback(context.term)
        resources.enter_context(authenticating(context, settings))
        frames = resources.enter_context(
            listening(context, zmq.ROUTER, settings.frames, Router.OPTIONS, settings)
        )
        decisions = resources.enter_context(
            listening(context, zmq.XPUB, settings.decisions, Publisher.OPTIONS, settings)
        )
        self.endpoints = [socket.get_string(zmq.LAST_ENDPOINT) for socket in (frames, decisions)]

        self.sources: list[Source] = [Router(frames)]
        if settings.gnuradio:
            from kaadar.server.sources.gnuradio import GnuRadioSource

            source = GnuRadioSource(settings.gnuradio, settings, streams.card)
            self.sources.append(resources.enter_context(closing(source)))

        self.publisher, self.recorder = Publisher(decisions, streams), None
        self.sinks: list[Sink] = [self.publisher]
        if settings.record:
            from kaadar.server.sinks.recorder import Recorder

            limit = int(settings.record_limit * 2**20)
            self.recorder = Recorder(settings.record, settings.record_only == "unknown", limit)
            self.sinks.append(resources.enter_context(closing(self.recorder)))
        if settings.metrics:
            from kaadar.server.sinks.metrics import Metrics

            self.sinks.append(Metrics(settings.metrics, settings.insecure))
