"""What `/metrics` tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from rrs_program.api.reply import Reply

_SECONDS = (0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.in_flight = Gauge("rrs_choices_in_flight", "Choices being written.", registry=own)
        self.requests = Counter("rrs_requests", "Chat requests that have ended.", ["model", "status"], registry=own)
        self._seconds = Histogram("rrs_request_seconds", "Of answered ones.", ["model"], buckets=_SECONDS, registry=own)
        self._tokens = Counter("rrs_tokens", "Over all phases of answered ones.", ["model", "kind"], registry=own)
        self._choices = Counter("rrs_choices", "By whether the answer changed.", ["model", "changed"], registry=own)

    def answered(self, reply: Reply, seconds: float) -> None:
        model = reply.request.model
        self._seconds.labels(model).observe(seconds)
        for kind, tokens in reply.usage._asdict().items():
            self._tokens.labels(model, kind).inc(tokens)
        for choice in reply.choices:
            self._choices.labels(model, str(choice.reflection.changed).lower()).inc()
