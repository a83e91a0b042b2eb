"""Reads every table of a store as JSON values, through the product's readers."""

import json

from coleman_core.comparison.repository import list_comparison_directories, open_comparison
from coleman_core.evidence import queries
from coleman_core.history.repository import list_history_names, open_history
from coleman_core.replay.repository import list_replay_directories, open_replay


def read_tables(workspace):
    tables = {
        query.__name__.removeprefix("query_"): query(workspace)
        for query in (queries.query_matrix, queries.query_pairs, queries.query_observations)
    }
    for name in list_history_names(workspace):
        for version in open_history(workspace, name).versions:
            for table in ("observations", "jobs", "native"):
                tables[f"{name}:{version} {table}"] = open_history(workspace, name, version).scan(table).collect()
        for directory in list_replay_directories(workspace, name):
            tables[f"{name} replay {directory.name}"] = open_replay(directory).scan().collect()
    for directory in list_comparison_directories(workspace):
        tables |= {f"report {name}": table for name, table in open_comparison(directory).tables.items()}
    columns = {name: table.to_dict(as_series=False) for name, table in tables.items()}
    return json.loads(json.dumps(columns, default=str), parse_constant=str)
