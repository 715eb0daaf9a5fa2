"""The methods that a run compares. Each that drafts starts with the very request that RRS's draft makes."""

METHODS = (
    *("base", "base-forced", "cod", "chain-of-draft", "s1", "alpha1"),
    *("critique-only", "direct-revision", "rrs", "rrs-adaptive", "rrs-auto", "vote", "resample", "program"),
)
"""The built-in ones. Any other name is a user's own."""
ALONE = "rrs-only"
"""A whole program in which only one module reflects. The arm's variant is that module's name."""
BASELINE = "baseline"
"""The user's program as it was before reflection."""
DEFAULT = ("base", "base-forced", "rrs")
THINKING = ("s1", "alpha1")
"""Those that edit the model's thinking."""
