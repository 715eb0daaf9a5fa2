"""What `/metrics` tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from rrs_program.api.completion import Completion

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

    def answered(self, completion: Completion, seconds: float) -> None:
        model, usage = completion.request.model, completion.usage
        self._seconds.labels(model).observe(seconds)
        counts = usage | usage["prompt_tokens_details"] | usage["completion_tokens_details"]
        for kind in ("prompt", "cached", "completion", "reasoning"):
            self._tokens.labels(model, kind).inc(counts[f"{kind}_tokens"])
        for choice in completion.choices:
            self._choices.labels(model, str(choice.reflection.changed).lower()).inc()
