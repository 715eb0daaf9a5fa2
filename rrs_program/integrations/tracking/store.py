"""Reach MLflow's store, and leave its global state as it was found."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rrs_program.errors import InputError, require

_WHO_AM_I = "/api/2.0/preview/scim/v2/Me"


def client_for(remembered: str | None, create: bool = True) -> tuple[Any, str]:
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


def load_prompt(uri: str) -> str:
    require("eval", "mlflow")
    from mlflow.exceptions import MlflowException

    try:
        return str(client_for(None, create=False)[0].load_prompt(uri, cache_ttl_seconds=0).template)
    except MlflowException as error:
        raise InputError(f"cannot load {uri} from MLflow: {error.message}") from error


def databricks_user(uri: str) -> str:
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    return str(http_request_safe(get_databricks_host_creds(uri), _WHO_AM_I, "GET").json()["userName"])


@contextmanager
def in_use(client: Any, experiment: str) -> Iterator[None]:
    """For the parts of MLflow that work only on its global state, which is then put back."""
    import mlflow
    from mlflow.tracking import fluent

    before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(client.tracking_uri)
    # `set_experiment` cannot be undone, and would send the caller's own later runs to our experiment.
    theirs, fluent._active_experiment_id = fluent._active_experiment_id, experiment
    try:
        with no_active_model():
            yield
    finally:
        fluent._active_experiment_id = theirs
        mlflow.set_tracking_uri(None)
        if before:  # In the variable, so that a later change to it still counts.
            os.environ["MLFLOW_TRACKING_URI"] = before


@contextmanager
def in_run(client: Any, experiment: str, run_id: str) -> Iterator[None]:
    import mlflow

    with in_use(client, experiment):
        mlflow.start_run(run_id=run_id, nested=mlflow.active_run() is not None)
        try:
            yield
        finally:
            with suppress(Exception):  # The store may have failed meanwhile; the tracker's next step will say so.
                mlflow.end_run()


@contextmanager
def no_active_model() -> Iterator[None]:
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
