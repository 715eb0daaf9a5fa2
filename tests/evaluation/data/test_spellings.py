"""Dates and numbers in typed columns."""

import random
from datetime import date, datetime, timedelta

import dspy
import pytest

from rrs_program.errors import InputError
from rrs_program.evaluation.data.problems import read_problems

EVE = date(2026, 12, 31)


def column(folder, kind, cells, **options):
    (path := folder / "p.tsv").write_text("text\tvalue\n" + "".join(f"x\t{cell}\n" for cell in cells))
    signature = dspy.make_signature({"text": (str, dspy.InputField()), "value": (kind, dspy.OutputField())})
    return [problem["value"] for problem in read_problems(path, signature=signature, **options)]


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        (date, ["01/02/2026", "31/12/2026"], [date(2026, 2, 1), EVE]),
        (date, ["1/2/2026", "12/31/26"], [date(2026, 1, 2), EVE]),
        (date | None, ["31.12.2026", "31 Dec 2026", "31-Dec-26", "2026/12/31", "31/12/2026 00:00"], [EVE] * 5),
        (date, ["2026-12-31", "December 31, 2026", "20261231", "3/3/2026"], [EVE, EVE, EVE, date(2026, 3, 3)]),
        (datetime, ["12/31/2026 2:30 PM", "2026-12-31T14:30:00"], [datetime(2026, 12, 31, 14, 30)] * 2),
        (int, ["1,250", "1,000", "1 250", "1'250", "1,25,000", "$12", "(3)"], [1250, 1000, 1250, 1250, 125000, 12, -3]),
        (date, ["26-01-15", "99-12-31"], [date(2026, 1, 15), date(1999, 12, 31)]),
        (int, ["1.000", "1.250"], [1000, 1250]),
        (float, ["1,250", "3.5"], [1250, 3.5]),
        (float, ["1,250", "1.250", "2,5", "1.250,75 €"], [1.25, 1250, 2.5, 1250.75]),
        (float, ["1.250", "7", "1e3"], [1.25, 7, 1000]),
        (float | None, ["NaN", "2"], [None, 2]),
        (str, ["1,250"], ["1,250"]),
    ],
)
def test_a_column_that_leaves_no_doubt_is_read_whatever_the_limit(tmp_path, kind, cells, values):
    assert column(tmp_path, kind, cells) == values
    assert column(tmp_path, kind, cells, limit=1) == values[:1]


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        (date, ["01/02/2026"], r"row 2.*2026-02-01 \(day first\) or 2026-01-02 \(month first\), and no other row"),
        (date, ["31/12/2026", "12/31/2026", "01/02/2026"], "row 4.*other rows have both"),
        (date, ["31/02/2026"], "does not fit its type"),
        (datetime, ["46085"], "count of days"),
        (float, ["1,250", "7"], r"1250 \(with a decimal point\) or 1.250 \(with a decimal comma\)"),
        (int, ["1.000"], "may be"),
        (float, ["3.142", "1.414", "2,5"], "row 2.*other rows have both"),
        (date, ["31/12/65"], "1965 or 2065"),
        (date, ["26-01-15"], r"2015-01-26 \(day first\) or 2026-01-15 \(year first\)"),
        (int, ["2,5"], "does not fit its type"),
        (float, ["NaN"], "is empty"),
        (float, ["50%"], "does not fit its type"),
    ],
)
def test_doubt_is_named(tmp_path, kind, cells, message):
    with pytest.raises(InputError, match=message):
        column(tmp_path, kind, cells)


@pytest.mark.parametrize("seed", range(20))
def test_a_column_is_read_rightly_or_refused(tmp_path, seed):
    chance = random.Random(seed)
    days = [EVE - timedelta(chance.randrange(999)) for _ in range(2)]
    spelling = chance.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%Y"])
    amounts = [chance.randrange(10 ** chance.randint(3, 9)) / 100 for _ in range(2)]
    marks = chance.choice([{}, str.maketrans(",.", ".,"), str.maketrans(",.", " ,")])
    assert column(tmp_path, float, [f"{amount:,.2f}".translate(marks) for amount in amounts]) == amounts
    if all(day.day <= 12 for day in days):
        days.append(EVE)
    assert column(tmp_path, date, [day.strftime(spelling) for day in days]) == days
