"""A parent run and its children."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from time import time
from typing import Any, ParamSpec, TypeVar

from rrs_program.errors import require
from rrs_program.integrations.tracking import traces
from rrs_program.integrations.tracking.front_page import NOTE, show_latest
from rrs_program.integrations.tracking.store import client_for, databricks_user, in_run, in_use, no_active_model
from rrs_program.transcript import as_markdown

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_RUNS_OF_PROMPT = "mlflow.prompt.run_ids"
_TABLES = "mlflow.loggedArtifacts"
_QUEUED_TRACES = 100
"""MLflow drops what its queue has no room for."""


@dataclass(frozen=True)
class Entry:
    """What a run shows."""

    metrics: Mapping[str, float]
    tags: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Any] = field(default_factory=dict)
    """Each is a path, a text, or a table as a list of rows."""
    if_logged: Mapping[str, float] = field(default_factory=dict)
    """Further metrics, for a run that has them already. MLflow cannot delete one, and it must not be left stale."""


def _guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """Turn a failure into one warning, and leave MLflow alone from then on."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        tracker: Any = args[0]
        if tracker.enabled:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                tracker.enabled = False
                cause = " ".join(str(error).split())[:300]
                logger.warning("MLflow tracking failed, and is off for the rest of this command: %s", cause)
        return None

    return guarded


class Tracker:
    """Its runs are found again by their tags, so a resume continues them."""

    def __init__(self, enabled: bool = True, remembered: Mapping[str, Any] | None = None):
        if enabled:
            require("eval", "mlflow")
        self.enabled = enabled
        self.state = dict(remembered or {})
        """`tracking_uri` and `run_id`: what to remember."""
        self._traced = 0

    @_guarded
    def start(self, identity: str, name: str, params: Mapping[str, Any], experiment: str | None = None) -> None:
        self.client, uri = client_for(self.state.get("tracking_uri"))
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or self.state.get("experiment") or "rrs"
        if uri.startswith("databricks") and not experiment.startswith("/"):
            experiment = f"/Users/{databricks_user(uri)}/{experiment}"  # There, a name is a path in the workspace.
        found = self.client.get_experiment_by_name(experiment)
        self.experiment = found.experiment_id if found else self.client.create_experiment(experiment)
        self.identity = identity
        self.run_id = self._run("", name, params, {})
        self.client.update_run(self.run_id, status="RUNNING")
        self.state = {"tracking_uri": re.sub(r"//[^/@]+@", "//", uri), "experiment": experiment, "run_id": self.run_id}

    @_guarded
    def child(self, part: str, name: str, params: Mapping[str, Any], entry: Entry) -> str:
        """`part` tells it from the other children, whatever its name. Returns its id."""
        run_id = self._run(part, name, params, {"mlflow.parentRunId": self.run_id})
        self._log(run_id, entry)
        self.client.set_terminated(run_id)
        return run_id

    @_guarded
    def log(self, entry: Entry) -> None:
        self._log(self.run_id, entry)

    @_guarded
    def conclude(self, title: str, sentences: Sequence[str], warnings: Sequence[str] = ()) -> None:
        """Describe the run. Its tags also describe the experiment."""
        lines = [*sentences, *(f"Warning: {warning}" for warning in warnings)]
        self.client.set_tag(self.run_id, NOTE, "\n\n".join(map(as_markdown, lines))[:5000])
        show_latest(self.client, self.experiment, self.run_id, title, self.client.get_run(self.run_id).data.tags)

    @_guarded
    def finish(self, status: str) -> None:
        self.client.set_terminated(self.run_id, status)

    @contextmanager
    def writing_traces(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._open_traces(stack)
            yield

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Record a trace of each call of a module."""
        import dspy  # `rrs report` needs the rest of this file, and does not wait for DSPy.

        from rrs_program.integrations.tracking.live import Cycles

        callbacks = [Cycles(lambda trace: self.trace(trace, self.run_id, waits=False))] if self.enabled else []
        with self.writing_traces(), dspy.context(callbacks=[*dspy.settings.callbacks, *callbacks]):
            yield

    @_guarded
    def trace(self, trace: traces.Trace, run_id: str | None, *, waits: bool = True) -> None:
        """Inside `writing_traces`, as are the next two. If it `waits` for the store now and then, none is dropped."""
        traces.write(trace, self.experiment, run_id or self.run_id)
        self._traced += 1
        if waits and self._traced % _QUEUED_TRACES == 0:
            self._flush_traces()

    @_guarded
    def regrade_trace(self, info: Any, trace: traces.Trace) -> None:
        traces.rewrite_grades(info, trace)

    @_guarded
    def retire_trace(self, info: Any, tags: Mapping[str, str]) -> None:
        """Delete it. If people have assessed it, it stays, with these tags."""
        if not traces.is_assessed_by_others(info):
            self.client.delete_traces(self.experiment, trace_ids=[info.trace_id])
            return
        for name, value in tags.items():
            self.client.set_trace_tag(info.trace_id, name, value)

    @_guarded
    def traces_by(self, tag: str, run_ids: Iterable[str]) -> dict[str, Any]:
        """What is known of those runs' traces, by their value of a tag."""
        found: dict[str, Any] = {}
        for run_id in run_ids:
            token = None
            while True:
                page = self.client.search_traces(
                    locations=[self.experiment], run_id=run_id, include_spans=False, max_results=500, page_token=token
                )
                found |= {trace.info.tags.get(tag): trace.info for trace in page}
                if not (token := page.token):
                    break
        return found

    @_guarded
    def takes(self, name: str | None) -> bool:
        """Whether the prompt registry takes this name. If not, a warning says what would do."""
        if self.client._registry_uri.startswith("databricks-uc") and not re.fullmatch(r"[^.]+\.[^.]+\.\w+", name or ""):
            logger.warning(
                "The wording will be a file of the run, but not in the registry: on Databricks, give --name as "
                "catalog.schema.name, with only letters, digits and underscores in its last part."
            )
            return False
        return True

    @_guarded
    def register(self, name: str, text: str, alias: str, message: str) -> str:
        """Put a wording in the prompt registry, unless that very text is there. Returns its URI."""
        versions = self.client.search_prompt_versions(name) if self.client.get_prompt(name) else []
        prompt = next((prompt for prompt in versions if prompt.template == text), None)
        # Registering and loading list a prompt under the active experiment.
        with in_run(self.client, self.experiment, self.run_id):
            prompt = prompt or self.client.register_prompt(name, text, commit_message=message)
            self.client.load_prompt(name, prompt.version, cache_ttl_seconds=0)
        self.client.set_prompt_alias(name, alias, prompt.version)
        self.client.link_prompt_version_to_run(self.run_id, prompt)
        runs = [*filter(None, prompt._tags.get(_RUNS_OF_PROMPT, "").split(",")), self.run_id]
        self.client.set_prompt_version_tag(name, prompt.version, _RUNS_OF_PROMPT, ",".join(runs[-100:]))
        return f"prompts:/{name}/{prompt.version}"

    @_guarded
    def log_program(self, program: Any) -> str:
        """Log a DSPy program as a model, with the settings of the current `dspy.context`. Returns its URI."""
        import mlflow.dspy

        with in_run(self.client, self.experiment, self.run_id):
            requirements = [f"{package}=={version(package)}" for package in ("dspy", "rrs-program")]
            info = mlflow.dspy.log_model(program, name="rrs", pip_requirements=requirements)
        return str(info.model_uri)

    @_guarded
    def attach(self, path: Path) -> None:
        client_for(self.state["tracking_uri"])[0].log_artifact(self.state["run_id"], str(path))

    @_guarded
    def _open_traces(self, stack: ExitStack) -> None:
        stack.enter_context(in_use(self.client, self.experiment))
        stack.callback(self._flush_traces)

    @_guarded
    def _flush_traces(self) -> None:
        import mlflow

        mlflow.flush_trace_async_logging()

    def _run(self, part: str, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> str:
        from mlflow.entities import Param

        identity = sha256(f"{self.identity}/{part}".encode()).hexdigest()[:32]
        found = self.client.search_runs([self.experiment], f"tags.`rrs.identity` = '{identity}'")
        run = (
            found[0]
            if found
            else self.client.create_run(self.experiment, tags={**tags, "rrs.identity": identity}, run_name=name)
        )
        # MLflow refuses to change a parameter.
        known = {_key(key): str(value)[:6000] for key, value in params.items() if value not in (None, "", {})}
        fresh = [Param(key, text) for key, text in known.items() if key not in run.data.params]
        self.client.log_batch(run.info.run_id, params=fresh)
        return str(run.info.run_id)

    def _log(self, run_id: str, entry: Entry) -> None:
        from mlflow.entities import Metric, RunTag

        logged = self.client.get_run(run_id).data.metrics
        figures = {name: value for name, value in entry.if_logged.items() if name in logged} | dict(entry.metrics)
        now = int(time() * 1000)
        metrics = [Metric(name, value, now, 0) for name, value in figures.items()]
        with no_active_model():
            self.client.log_batch(run_id, metrics, tags=[RunTag(name, text) for name, text in entry.tags.items()])
        for name, content in entry.files.items():
            if isinstance(content, Path):
                self.client.log_artifact(run_id, str(content))
            elif isinstance(content, str):
                self.client.log_text(run_id, content, name)
            elif content:
                self._log_table(run_id, name, content)

    def _log_table(self, run_id: str, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Without the columns that are empty. `log_table` would add the rows to those that are there."""
        columns = list(dict.fromkeys(column for row in rows for column, cell in row.items() if cell is not None))
        data = [[row.get(column) for column in columns] for row in rows]
        self.client.log_text(run_id, json.dumps({"columns": columns, "data": data}), name)
        listed = json.loads(self.client.get_run(run_id).data.tags.get(_TABLES, "[]"))
        if (table := {"path": name, "type": "table"}) not in listed:
            self.client.set_tag(run_id, _TABLES, json.dumps([*listed, table]))


def _key(name: str) -> str:
    """A predictor in a list or a dict has brackets in its name, which MLflow refuses."""
    return re.sub(r"[^\w-]+", ".", name).strip(".")[:250]


def log_file(state: Mapping[str, Any], path: Path) -> None:
    """Add a file to the run that a `Tracker` left behind, if there is one."""
    uri = state.get("tracking_uri", "")
    # A folder that came from another machine names a database that is not here.
    if state.get("run_id") and not (uri.startswith("sqlite:///") and not Path(uri[10:]).exists()):
        Tracker(remembered=state).attach(path)
