"""The status as Prometheus metrics."""

import socket
import threading
import time
from collections.abc import Iterator
from itertools import islice
from socketserver import ThreadingTCPServer
from typing import Any

from msgspec.structs import asdict
from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kaadar.errors import SettingError
from kaadar.server.background import Background
from kaadar.server.listening import host_and_port, is_loopback
from kaadar.server.sinks import Sink
from kaadar.wire.status import Status

MOST_STREAM_SERIES = 256  # senders choose stream names, and each one is a series to store
MOST_SCRAPES = 16  # at once; each takes a thread and a descriptor
SCRAPE_SECONDS = 5.0


class _Server(ThreadingTCPServer):
    """Unlike the library's own, this bounds what idle connections can take."""

    allow_reuse_address = daemon_threads = True
    request_queue_size, timeout = 64, 0.25

    def __init__(self, address: tuple[str, int], handler: Any) -> None:
        self.address_family = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0][0]
        self._places = threading.Semaphore(MOST_SCRAPES)
        super().__init__(address, handler)

    def get_request(self) -> Any:
        try:
            return super().get_request()
        except OSError:
            time.sleep(self.timeout or 0)  # with no descriptor free, trying again would spin
            raise

    def verify_request(self, request: Any, client_address: Any) -> bool:
        request.settimeout(SCRAPE_SECONDS)
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:
            pass  # the scraper has gone
        finally:
            self._places.release()


class Metrics(Sink, Collector):
    """Serves the latest status that the serving thread has reported."""

    def __init__(self, address: str, insecure: bool) -> None:
        self._status: Status | None = None
        host, port = host_and_port(address, "--metrics")
        if not (insecure or is_loopback(host)):
            raise SettingError("metrics are not encrypted, so beyond loopback they need --insecure")
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            self._server = _Server((host, port), MetricsHandler.factory(registry))
        except (UnicodeError, OSError) as error:
            raise SettingError(f"cannot serve metrics on {address}: {error}") from error
        self._thread = Background("metrics server", self._serve)

    def close(self) -> None:
        self._thread.close()
        self._server.server_close()

    def _serve(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._server.handle_request()

    def wants_status(self) -> bool:
        return True

    def report(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        if (status := self._status) is None:
            return
        for name, value in asdict(status.counters).items():
            yield CounterMetricFamily(f"kaadar_{name}", name.replace("_", " "), value)
        yield GaugeMetricFamily("kaadar_healthy", "1 unless a restart is needed", status.healthy)
        yield GaugeMetricFamily("kaadar_problems", "faults in the status", len(status.problems))
        yield GaugeMetricFamily("kaadar_streams", "live streams", len(status.streams))
        yield GaugeMetricFamily("kaadar_connections", "open connections", status.connections)
        yield _gauge("kaadar_model_info", "the model in use", "model", {status.model: 1})
        latencies = {name: ms / 1000 for name, ms in status.latency_ms.items()}
        yield _gauge("kaadar_latency_seconds", "from receipt to answer", "percentile", latencies)
        oldest = islice(status.streams.items(), MOST_STREAM_SERIES)
        shares = {name: stream.unknown_share for name, stream in oldest}
        yield _gauge("kaadar_unknown_share", "of a stream's recent frames", "stream", shares)
        for name, value in asdict(status.recording).items() if status.recording else ():
            yield GaugeMetricFamily(f"kaadar_recording_{name}", f"recording: {name}", value)


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
