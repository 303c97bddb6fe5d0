"""Opening the sources and sinks that the settings ask for."""

from contextlib import ExitStack, closing

import zmq

from kaadar.errors import SettingError
from kaadar.server.connections import Doorkeeper
from kaadar.server.listening import bound, listener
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
        enter = resources.enter_context
        if (settings.key is None) != (settings.allow is None):
            raise SettingError("encryption needs both --key and --allow, the folder of client keys")
        if settings.allow is not None:
            from kaadar.server.authentication import Authenticator

            enter(closing(Authenticator(context, settings.allow)))
        frames = enter(listener(context, zmq.ROUTER, Router.OPTIONS, settings.key))
        decisions = enter(listener(context, zmq.XPUB, Publisher.OPTIONS, settings.key))
        self.doorkeeper = enter(closing(Doorkeeper([frames, decisions])))
        self.endpoints = [
            enter(bound(frames, settings.frames, settings)),
            enter(bound(decisions, settings.decisions, settings)),
        ]

        self.sources: list[Source] = [Router(frames)]
        if settings.dca1000:
            from kaadar.server.sources.dca1000 import Dca1000Source

            card = Dca1000Source(settings.dca1000, streams.card.radar, settings.insecure)
            self.sources.append(enter(closing(card)))
        if settings.gnuradio:
            from kaadar.server.sources.gnuradio import GnuRadioSource

            source = GnuRadioSource(settings.gnuradio, settings, streams.card)
            self.sources.append(enter(closing(source)))

        self.publisher, self.recorder = Publisher(decisions, streams, self.doorkeeper), None
        self.sinks: list[Sink] = [self.publisher]
        if settings.record:
            from kaadar.server.sinks.recorder import Recorder

            limit = int(settings.record_limit * 2**20)
            self.recorder = Recorder(settings.record, settings.record_only == "unknown", limit)
            self.sinks.append(enter(closing(self.recorder)))
        if settings.metrics:
            from kaadar.server.sinks.metrics import Metrics

            self.sinks.append(enter(closing(Metrics(settings.metrics, settings.insecure))))
        if settings.web:
            from kaadar.server.sinks.page import Page

            self.sinks.append(enter(closing(Page(settings.web, settings, self.endpoints[0]))))
