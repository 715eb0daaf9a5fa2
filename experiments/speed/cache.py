"""The reusable tokens that later phases found cached, by the server's own count."""

from experiments import servers
from experiments.speed.common import evaluated
from rrs_program import connect
from rrs_program.serving.commands import ROUTER_SETTINGS

SMALL = 2048


def measure(options):
    yield from reuse("direct" if options.own_servers else options.url, options.url, options)
    if not options.own_servers:
        return
    with servers.sglang_server("--max-total-tokens", SMALL) as small:
        yield from reuse(f"a cache of {SMALL} tokens", small.url, options)
    with servers.sglang_server() as second:
        for name, flags in (("rrs serve's router", ROUTER_SETTINGS), ("a cache_aware router", ())):
            with servers.router([options.url, second.url], *flags) as router:
                yield from reuse(f"{name}, 2 workers", router.url, options)


def reuse(name, url, options):
    lm = connect(url=url)
    for forks in (1, 8):
        _, results = evaluated(lm, options, forks=forks)
        steps = [step for steps in results for step in steps]
        found = sum(min(step.cached_tokens, step.reusable_tokens) for step in steps)
        reusable = sum(step.reusable_tokens for step in steps)
        computed = sum(step.prompt_tokens - step.cached_tokens + step.completion_tokens for step in steps)
        yield f"{name}, forks={forks}: {found / reusable:.2%} of {reusable:,} (the run computed {computed:,} tokens)"
