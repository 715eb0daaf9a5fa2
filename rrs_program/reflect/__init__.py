"""Which branches run, when to stop, and which answer wins.

A strategy is one file with one coroutine, like `forks.vote`: it opens `Branches`, and returns the candidate that
wins the round. `rounds.strategy_for` picks one.
"""
