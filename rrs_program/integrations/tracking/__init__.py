"""The only package that knows MLflow. It takes plain records, and no failure of it may cost a result."""

from rrs_program.integrations.tracking.store import load_prompt
from rrs_program.integrations.tracking.traces import Assessment, Trace
from rrs_program.integrations.tracking.tracker import Entry, Tracker, log_file
