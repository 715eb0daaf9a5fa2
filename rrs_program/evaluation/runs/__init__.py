"""The run folder, and the loop that fills it."""

from rrs_program.evaluation.runs.jsonl import Appender, locked, read_at, read_lines, replace_file
from rrs_program.evaluation.runs.records import (
    Arm,
    Key,
    Problem,
    Record,
    Request,
    Result,
    RunInfo,
    StepRecord,
    arm_name,
)
from rrs_program.evaluation.runs.requests import Unit
from rrs_program.evaluation.runs.store import Run
