"""The only file that knows MLflow. It takes plain records, and no failure of it may cost a result."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from time import time
from typing import Any, ParamSpec, TypeVar

from rrs_program.errors import InputError, require

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_COST = "rrs.cost"
_WHO_AM_I = "/api/2.0/preview/scim/v2/Me"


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
    """A parent run and its children. They are found again by their tags, so a resume continues them."""

    def __init__(self, enabled: bool = True, remembered: Mapping[str, Any] | None = None):
        if enabled:
            require("eval", "mlflow")
        self.enabled = enabled
        self.state = dict(remembered or {})
        """`tracking_uri` and `run_id`: what to remember."""

    @_guarded
    def start(self, identity: str, name: str, params: Mapping[str, Any], experiment: str | None = None) -> None:
        self.client, uri = _client(self.state.get("tracking_uri"))
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or self.state.get("experiment") or "rrs"
        if uri.startswith("databricks") and not experiment.startswith("/"):
            experiment = f"/Users/{_databricks_user(uri)}/{experiment}"  # There, a name is a path in the workspace.
        found = self.client.get_experiment_by_name(experiment)
        self.experiment = found.experiment_id if found else self.client.create_experiment(experiment)
        self.identity = identity
        self.run_id = self._run("", name, params, {})
        self.client.update_run(self.run_id, status="RUNNING")
        self.state = {"tracking_uri": re.sub(r"//[^/@]+@", "//", uri), "experiment": experiment, "run_id": self.run_id}

    @_guarded
    def child(
        self, name: str, params: Mapping[str, Any], metrics: Mapping[str, float], files: Mapping[str, Any] | None = None
    ) -> None:
        run_id = self._run(name, name, params, {"mlflow.parentRunId": self.run_id})
        self._log(run_id, metrics, files or {})
        self.client.set_terminated(run_id)

    @_guarded
    def log(self, metrics: Mapping[str, float], files: Mapping[str, Any] | None = None) -> None:
        self._log(self.run_id, metrics, files or {})

    @_guarded
    def finish(self, status: str, note: str = "") -> None:
        if note:
            self.client.set_tag(self.run_id, "mlflow.note.content", note)
        self.client.set_terminated(self.run_id, status)

    @contextmanager
    def tracing(self, wanted: bool) -> Iterator[None]:
        """Record a trace of each cycle, with a span for each phase, and its cost."""
        with ExitStack() as stack:
            if wanted:
                self._trace(stack)
            yield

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
        with self._active():  # Registering and loading list a prompt under the active experiment.
            prompt = prompt or self.client.register_prompt(name, text, commit_message=message)
            self.client.load_prompt(name, prompt.version, cache_ttl_seconds=0)
        self.client.set_prompt_alias(name, alias, prompt.version)
        self.client.link_prompt_version_to_run(self.run_id, prompt)
        return f"prompts:/{name}/{prompt.version}"

    @_guarded
    def log_program(self, program: Any) -> str:
        """Log a DSPy program as a model, with the settings of the current `dspy.context`. Returns its URI."""
        import mlflow.dspy

        with self._active():
            requirements = [f"{package}=={version(package)}" for package in ("dspy", "rrs-program")]
            info = mlflow.dspy.log_model(program, name="rrs", pip_requirements=requirements)
        return str(info.model_uri)

    @_guarded
    def attach(self, path: Path) -> None:
        _client(self.state["tracking_uri"])[0].log_artifact(self.state["run_id"], str(path))

    @_guarded
    def _trace(self, stack: ExitStack) -> None:
        import dspy
        import mlflow.dspy
        from mlflow.dspy.callback import MlflowCallback

        stack.enter_context(self._active())
        stack.callback(mlflow.flush_trace_async_logging)
        callbacks = list(dspy.settings.callbacks)
        if not any(isinstance(callback, MlflowCallback) for callback in callbacks):
            mlflow.dspy.autolog(silent=True)
            stack.callback(mlflow.dspy.autolog, disable=True, silent=True)
            callbacks.append(MlflowCallback())
        # Autologging sets DSPy's global callbacks, which a caller's `dspy.context` would hide. The last callback is
        # the first to hear of a module's end, so the cost goes on a span that is still open.
        stack.enter_context(dspy.context(callbacks=[*callbacks, _cost_callback()]))

    @contextmanager
    def _active(self) -> Iterator[None]:
        """For the parts of MLflow that work only on its global state, which is then put back."""
        import mlflow
        from mlflow.tracking import fluent

        before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        mlflow.set_tracking_uri(self.client.tracking_uri)
        # `set_experiment` cannot be undone, and would send the caller's own later runs to our experiment.
        theirs, fluent._active_experiment_id = fluent._active_experiment_id, self.experiment
        try:
            mlflow.start_run(run_id=self.run_id, nested=mlflow.active_run() is not None)
            try:
                with _no_active_model():
                    yield
            finally:
                with suppress(Exception):  # The store may have failed meanwhile; `finish` will say so.
                    mlflow.end_run()
        finally:
            fluent._active_experiment_id = theirs
            mlflow.set_tracking_uri(None)
            if before:  # In the variable, so that a later change to it still counts.
                os.environ["MLFLOW_TRACKING_URI"] = before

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
        fresh = [Param(key, str(value)[:6000]) for key, value in params.items() if key not in run.data.params]
        self.client.log_batch(run.info.run_id, params=fresh)
        return str(run.info.run_id)

    def _log(self, run_id: str, metrics: Mapping[str, float], files: Mapping[str, Any]) -> None:
        """A file is a path, a text, or a table as a list of rows."""
        from mlflow.entities import Metric

        now = int(time() * 1000)
        with _no_active_model():
            self.client.log_batch(run_id, metrics=[Metric(key, value, now, 0) for key, value in metrics.items()])
        for name, content in files.items():
            if isinstance(content, Path):
                self.client.log_artifact(run_id, str(content))
            elif isinstance(content, str):
                self.client.log_text(run_id, content, name)
            elif content:
                # `log_table` appends, so the old rows are cleared first.
                self.client.log_dict(run_id, {"columns": list(content[0]), "data": []}, name)
                self.client.log_table(run_id, {key: [row.get(key) for row in content] for key in content[0]}, name)


@contextmanager
def _no_active_model() -> Iterator[None]:
    """MLflow credits every metric and trace to the model that was loaded last, and fails if another store has that."""
    from mlflow.tracking import fluent

    theirs = fluent._ACTIVE_MODEL_CONTEXT.get()
    none = fluent.ActiveModelContext()
    none._model_id = None  # Its constructor falls back on the environment.
    fluent._ACTIVE_MODEL_CONTEXT.set(none)
    try:
        yield
    finally:
        fluent._ACTIVE_MODEL_CONTEXT.set(theirs)


def _cost_callback() -> Any:
    """Puts each cycle's cost on its span, and their sum on the trace as a tag: dollars, or `unknown`."""
    import mlflow
    from dspy.utils.callback import BaseCallback
    from mlflow.tracing.constant import CostKey, SpanAttributeKey

    from rrs_program.module import RRSModule

    cycles: set[str] = set()
    costs: dict[str, list[Any]] = {}

    class Costs(BaseCallback):
        def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
            if isinstance(instance, RRSModule):
                cycles.add(call_id)

        def on_module_end(self, call_id: str, outputs: Any, exception: Exception | None = None) -> None:
            span = mlflow.get_current_active_span()
            if span and call_id in cycles:
                cost = getattr(getattr(outputs, "reflection", None), "cost", None)  # A failed call has no record.
                span.set_attribute(_COST, "unknown" if cost is None else cost)
                if cost is not None:  # MLflow's own field, which its pages show and add up.
                    span.set_attribute(SpanAttributeKey.LLM_COST, {CostKey.TOTAL_COST: cost})
                (so_far := costs.setdefault(span.trace_id, [])).append(cost)
                mlflow.update_current_trace(tags={_COST: "unknown" if None in so_far else f"{sum(so_far):.9f}"})
            cycles.discard(call_id)
            if span and span.parent_id is None:
                costs.pop(span.trace_id, None)

    return Costs()


def log_file(state: Mapping[str, Any], path: Path) -> None:
    """Add a file to the run that a `Tracker` left behind, if there is one."""
    uri = state.get("tracking_uri", "")
    # A folder that came from another machine names a database that is not here.
    if state.get("run_id") and not (uri.startswith("sqlite:///") and not Path(uri[10:]).exists()):
        Tracker(remembered=state).attach(path)


def load_prompt(uri: str) -> str:
    require("eval", "mlflow")
    from mlflow.exceptions import MlflowException

    try:
        return str(_client(None, create=False)[0].load_prompt(uri, cache_ttl_seconds=0).template)
    except MlflowException as error:
        raise InputError(f"cannot load {uri} from MLflow: {error.message}") from error


def _databricks_user(uri: str) -> str:
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    return str(http_request_safe(get_databricks_host_creds(uri), _WHO_AM_I, "GET").json()["userName"])


def _client(remembered: str | None, create: bool = True) -> tuple[Any, str]:
    # By default MLflow waits minutes for a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    import mlflow

    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else remembered or "sqlite:///mlflow.db"
    if uri.startswith("sqlite:///") and "?" not in uri:
        path = Path(uri[10:]).resolve()
        uri = f"sqlite:///{path}"
        if not path.exists() and not create:
            raise InputError(f"there is no MLflow store at {path}: set MLFLOW_TRACKING_URI")
        if not path.exists():
            # Creating the tables takes seconds, and a database left half made never opens again.
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mlflow-") as folder:
                mlflow.MlflowClient(f"sqlite:///{folder}/new.db").search_experiments()
                if not path.exists():
                    Path(folder, "new.db").rename(path)
    return mlflow.MlflowClient(uri), uri  # The registry is MLFLOW_REGISTRY_URI, or the one that goes with the store.
