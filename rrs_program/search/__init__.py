"""All that a strategy may use: a `Search` for its moves, and the `Candidate`s that they give."""

from rrs_program.search.branching import BUDGET_SPENT
from rrs_program.search.confidence import MOST_ALONE
from rrs_program.search.forks import Forks
from rrs_program.search.join import Join
from rrs_program.search.search import Search, Strategy
from rrs_program.search.vetting import FALSE_VALUE
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.printed import is_prose
