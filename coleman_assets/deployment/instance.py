"""Dagster's instance, kept in the workspace. It can be deleted, because the store holds all results."""

import os
from importlib.util import find_spec
from pathlib import Path

import yaml

from coleman_core.errors import ColemanError
from coleman_core.store.publish import replace_bytes
from coleman_core.store.settings import DIRECTORY_SETTINGS
from coleman_core.store.workspace import Workspace

TEMPLATE_DIRECTORY = Path(__file__).parent
_CLUSTER_DIRECTORY_NAME = "dagster-cluster"
_GENERATED_HEADER = "\n# coleman rewrites what follows at each start. To override a key, set it above this line.\n"


def activate_instance(workspace: Workspace, *, cluster: bool = False) -> Path:
    """Point this process and its children at the workspace's Dagster instance, and return its directory."""
    if cluster:
        _require_cluster_settings()
    directory = workspace.home / (_CLUSTER_DIRECTORY_NAME if cluster else "dagster")
    _write_instance_config(directory / "dagster.yaml", cluster=cluster)
    os.environ["DAGSTER_HOME"] = str(directory)
    os.environ["COLEMAN_HOME"] = str(workspace.home)
    for setting in DIRECTORY_SETTINGS:
        if os.environ.get(f"COLEMAN_{setting.upper()}"):
            os.environ[f"COLEMAN_{setting.upper()}"] = str(getattr(workspace, setting))
    # Dagster loads `.env` and Python modules from the working directory, and must not load the user's.
    os.chdir(directory)
    return directory


def is_cluster_instance() -> bool:
    return Path(os.environ.get("DAGSTER_HOME", "")).name == _CLUSTER_DIRECTORY_NAME


def _write_instance_config(path: Path, *, cluster: bool) -> None:
    """The template is copied once, and is then the user's. A single machine's components follow it."""
    source = path if path.exists() else TEMPLATE_DIRECTORY / ("cluster.yaml" if cluster else "dagster.yaml")
    current_text = source.read_text("utf-8-sig")
    text = current_text.partition(_GENERATED_HEADER)[0]
    if not cluster and (components := _build_local_components(path, text)):
        text += _GENERATED_HEADER + yaml.safe_dump(components, sort_keys=False)
    if source != path or text != current_text:
        replace_bytes(path, text.encode())


def _build_local_components(path: Path, user_text: str) -> dict[str, object]:
    try:
        user_keys = set(yaml.safe_load(user_text) or ())
    except (yaml.YAMLError, TypeError) as error:
        raise ColemanError(f"{path} is not a YAML mapping. Correct or delete it.") from error
    components: dict[str, object] = {}
    if "run_launcher" not in user_keys:
        components["run_launcher"] = {"module": f"{__package__}.fork_launcher", "class": "ForkRunLauncher"}
    if not user_keys & {"storage", "event_log_storage"}:
        components["event_log_storage"] = {
            "module": f"{__package__}.event_log",
            "class": "PooledSqliteEventLogStorage",
            "config": {"base_dir": str(path.parent / "history" / "runs")},
        }
    return components


def _require_cluster_settings() -> None:
    if not (find_spec("dagster_celery") and find_spec("dagster_postgres")):
        raise ColemanError(
            "A cluster needs the `cluster` extra. From a checkout: uv tool install --python 3.14 '.[cluster]'."
        )
    examples = {"COLEMAN_REDIS_URL": "redis://HOST:6379/0", "COLEMAN_POSTGRES_URL": "postgresql://USER@HOST/DATABASE"}
    for variable, example in examples.items():
        if not os.environ.get(variable):
            raise ColemanError(f"{variable} is not set. Set it, on every machine, to an address like {example}.")
    # SQLAlchemy 2.1 would choose a different driver from the one that Dagster is built on.
    os.environ["COLEMAN_POSTGRES_URL"] = "postgresql+psycopg2://" + os.environ["COLEMAN_POSTGRES_URL"].split("://")[-1]
