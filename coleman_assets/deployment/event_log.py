"""Dagster's SQLite event log, with its connections kept open.

The stock class builds an engine, compiles the statement and checkpoints the database for every event, which costs more
than most steps do. The files and the schema are the same.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME

_MAX_OPEN_DATABASES = 8
_BUSY_TIMEOUT_SECONDS = 60


class PooledSqliteEventLogStorage(SqliteEventLogStorage):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._get_engine: Callable[[str], sqlalchemy.Engine] = lru_cache(_MAX_OPEN_DATABASES)(self._create_engine)
        self._existing_tables: set[str] = set()
        super().__init__(*args, **kwargs)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._existing_tables and super().has_table(table_name):
            self._existing_tables.add(table_name)
        return table_name in self._existing_tables

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._begin_transaction(str(run_id))

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._begin_transaction(INDEX_SHARD_NAME)

    @contextmanager
    def _begin_transaction(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._get_engine(shard).begin() as connection:
            yield connection

    def _create_engine(self, shard: str) -> sqlalchemy.Engine:
        with super().run_connection(shard):  # Creates the database and its tables.
            pass
        connect_args = {"timeout": _BUSY_TIMEOUT_SECONDS}
        engine = sqlalchemy.create_engine(self.conn_string_for_shard(shard), connect_args=connect_args, max_overflow=-1)
        sqlalchemy.event.listen(engine, "connect", _configure_connection)
        return engine


def _configure_connection(connection: sqlite3.Connection, _: object) -> None:
    # In WAL mode a power failure can then lose the last events, but cannot corrupt the database.
    connection.execute("PRAGMA synchronous = NORMAL")
