"""The status as Prometheus metrics."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import asdict
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kaadar.errors import SettingError
from kaadar.server.listening import is_loopback
from kaadar.server.sinks import Sink
from kaadar.wire.status import Status

MOST_STREAM_SERIES = 256  # senders choose stream names, and each one is a series to store


class Metrics(Sink, Collector):
    """Serves the latest status that the serving thread has reported."""

    def __init__(self, address: str, insecure: bool) -> None:
        self._status: Status | None = None
        host, _, port = address.rpartition(":")
        host = host.strip("[]") or "127.0.0.1"
        if not (insecure or is_loopback(host)):
            raise SettingError("metrics are not encrypted, so beyond loopback they need --insecure")
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            start_http_server(int(port), host, registry)
        except (ValueError, OverflowError, OSError) as error:
            raise SettingError(f"cannot serve metrics on {address}: {error}") from error

    def wants_status(self) -> bool:
        return True

    def report(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        if (status := self._status) is None:
            return
        for name, value in asdict(status.counters).items():
            yield CounterMetricFamily(f"kaadar_{name}", name.replace("_", " "), value)
        yield GaugeMetricFamily("kaadar_healthy", "1 while the model runs", status.healthy)
        yield GaugeMetricFamily("kaadar_problems", "faults in the status", len(status.problems))
        yield GaugeMetricFamily("kaadar_streams", "live streams", len(status.streams))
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
