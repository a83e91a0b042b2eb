"""The names in users' run configs, asset selections and instance files."""

import importlib

from tests.public_interface.support import assert_pinned


def list_config_fields(definition):
    return list(getattr(definition.config_schema.as_field().config_type, "fields", ()))


def test_definition_names():
    from coleman_assets.definitions import defs  # The import reads the workspace, so it must follow the `home` fixture.

    repository, graph = defs.get_repository_def(), defs.resolve_asset_graph()
    names = {
        "assets": [key.to_user_string() for key in graph.get_all_asset_keys()],
        "checks": [f"{key.asset_key.to_user_string()}.{key.name}" for key in graph.asset_check_keys],
        "jobs": [job.name for job in repository.get_all_jobs() if not job.name.startswith("__")],
        "sensors": [sensor.name for sensor in repository.sensor_defs],
    }
    for name, resource in repository.get_top_level_resources().items():
        names[f"resource {name}"] = list_config_fields(resource)
    for node in graph.asset_nodes:
        asset, partitions = node.key.to_user_string(), node.partitions_def
        if node.is_executable:  # An external asset has no op.
            op = node.assets_def.op
            names[f"config {op.name}"] = list_config_fields(op)
            names[f"pool {asset}"] = [op.pool] if op.pool else []
        dimensions = getattr(partitions, "partitions_defs", ())
        names[f"dimensions {asset}"] = [dimension.name for dimension in dimensions]
        definitions = [partitions, *(dimension.partitions_def for dimension in dimensions)]
        names[f"dynamic partitions {asset}"] = [
            definition.name for definition in definitions if getattr(definition, "name", None)
        ]
    assert_pinned("dagster", names)


def test_run_launcher_path():
    """An existing `dagster-cluster/dagster.yaml` names this class, and is never overwritten."""
    assert importlib.import_module("coleman_assets.deployment.launcher").PingingCeleryRunLauncher
