"""`rrs api` as a process that has no torch."""

from functools import partial

from experiments import endpoint
from tests.command import command

served = partial(endpoint.served, command=command)
