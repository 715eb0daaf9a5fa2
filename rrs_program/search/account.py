"""The total budget. Whatever runs holds a part of it, and gives back what it does not spend."""

from contextvars import ContextVar
from dataclasses import dataclass

_SMALLEST_PART = 8


@dataclass(eq=False)
class Account:
    tokens: int | None
    """None for no limit."""
    parent: "Account | None" = None
    spent: int = 0
    held: int = 0
    """By its parts that are still open."""

    @property
    def free(self) -> int | None:
        if self.tokens is None:
            return None
        return self.tokens - self.spent - self.held

    def room_for(self, parts: int, least: int) -> int:
        """How many of so many parts can have at least `least` tokens each."""
        if self.free is None:
            return parts
        return max(0, min(parts, self.free // max(least, _SMALLEST_PART)))

    def divide(self, parts: int) -> list["Account"]:
        """Open equal parts of all that is free."""
        if self.free is None or not parts:
            return [Account(None, self) for _ in range(parts)]
        each = self.free // parts
        return [self.open(each) for _ in range(parts)]

    def open(self, tokens: int) -> "Account":
        """A part of at most so many tokens."""
        if self.free is None:
            return Account(None, self)
        tokens = min(tokens, self.free)
        self.held += tokens
        return Account(tokens, self)

    def close(self) -> None:
        assert self.parent
        self.parent.held -= self.tokens or 0
        self.parent.spent += self.spent


OF_FORK: ContextVar[tuple[Account, Account] | None] = ContextVar("rrs_fork", default=None)
"""Inside a fork: its search's account, and its own."""


def in_force(total: Account) -> Account:
    """The account that pays for a move made here. A fork of another search, which has called this one, does not."""
    accounts = OF_FORK.get()
    if accounts and accounts[0] is total:
        return accounts[1]
    return total
