"""Prometheus metrics. No label contains a client's text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_LATENCY_BUCKETS_SECONDS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "anyratio_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "anyratio_request_seconds",
            "Response time.",
            ["route"],
            buckets=_LATENCY_BUCKETS_SECONDS,
            registry=registry,
        )
        self.analyses = Counter("anyratio_analyses", "Photos analyzed.", registry=registry)
        self.results = Counter(
            "anyratio_results", "Images rendered.", ["method", "flagged"], registry=registry
        )
        self.jobs = Gauge("anyratio_jobs", "Jobs running or waiting.", registry=registry)
        self.cache_bytes = Gauge(
            "anyratio_cache_bytes", "Memory held.", ["cache"], registry=registry
        )
