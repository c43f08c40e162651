"""Builds the `/metrics` answer for Prometheus. Its library is imported at the first scrape."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web

Values = float | Mapping[str, float]


class Page:
    """The metrics of one scrape: the process's standard ones, and any that are added."""

    def __init__(self) -> None:
        from prometheus_client import ProcessCollector

        self._families: list[Any] = list(ProcessCollector(registry=None).collect())

    def gauge(self, name: str, about: str, values: Values, label: str = "") -> None:
        from prometheus_client.core import GaugeMetricFamily

        self._add(GaugeMetricFamily(f"asyncmr_{name}", about, labels=[label]), values)

    def counter(self, name: str, about: str, values: Values, label: str = "") -> None:
        from prometheus_client.core import CounterMetricFamily

        self._add(CounterMetricFamily(f"asyncmr_{name}", about, labels=[label]), values)

    def _add(self, family: Any, values: Values) -> None:
        for label, value in values.items() if isinstance(values, Mapping) else [("", values)]:
            family.add_metric([label] if label else [], value)
        self._families.append(family)

    def collect(self) -> list[Any]:
        return self._families

    def response(self) -> web.Response:
        from prometheus_client import generate_latest

        kind = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=generate_latest(self), headers={"Content-Type": kind})
