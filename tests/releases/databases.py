"""A store's database by plain SQL, so that none of today's code has a say."""

import json
import sqlite3
from contextlib import closing

import psycopg

SQLITE_TABLES = "FROM sqlite_master t, {} WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%'"
# Left out: the order of columns and the names that Django makes up, which differ with the way
# that a table came to be.
SCHEMA_QUERIES = {
    "sqlite": [
        "SELECT 'column', t.name, c.name, c.type, c.[notnull], c.dflt_value, c.pk "
        + SQLITE_TABLES.format("pragma_table_info(t.name) c"),
        "SELECT 'reference', t.name, f.[from], f.[table], f.[to] "
        + SQLITE_TABLES.format("pragma_foreign_key_list(t.name) f"),
        "SELECT 'index', t.name, i.[unique], "
        "(SELECT group_concat(name) FROM pragma_index_info(i.name)), "
        "(SELECT substr(sql, instr(sql, ' WHERE ')) FROM sqlite_master "
        " WHERE name = i.name AND i.partial) "
        + SQLITE_TABLES.format("pragma_index_list(t.name) i"),
        "SELECT 'without rowid', name FROM sqlite_master WHERE sql LIKE '%WITHOUT ROWID' "
        "AND name NOT LIKE 'search%'",
        "SELECT 'virtual', sql FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'",
        "SELECT 'index setting', k, v FROM search_entry_config WHERE k != 'version'",
    ],
    "postgresql": [
        "SELECT 'column', table_name, column_name, data_type, character_maximum_length, "
        "is_nullable, column_default, collation_name "
        "FROM information_schema.columns WHERE table_schema = 'public'",
        "SELECT 'index', indexdef FROM pg_indexes WHERE schemaname = 'public'",
        "SELECT 'constraint', conrelid::regclass::text, pg_get_constraintdef(oid) "
        "FROM pg_constraint WHERE connamespace = 'public'::regnamespace AND contype != 'n'",
    ],
}

MIGRATE = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
MigrationExecutor(connection).migrate([tuple(target) for target in {targets}])
"""


class Database:
    def __init__(self, product):
        self.product = product
        self.url = product.environment.get("KRAMWEB_DATABASE_URL")
        self.kind = "postgresql" if self.url else "sqlite"

    def run(self, sql):
        """Returns the rows, if there are any."""
        if self.url:
            connection = psycopg.connect(self.url, autocommit=True)
        else:
            path = self.product.store / "kramweb.sqlite3"
            connection = sqlite3.connect(path, isolation_level=None, timeout=60)
        with closing(connection):
            cursor = connection.execute(sql)
            return [list(row) for row in cursor.fetchall()] if cursor.description else []

    def schema(self):
        rows = (row for query in SCHEMA_QUERIES[self.kind] for row in self.run(query))
        return sorted(map(json.dumps, rows))

    def migrations(self):
        return sorted(self.run("SELECT app, name FROM django_migrations"))

    def migrate_to(self, migrations):
        """Apply these of today's migrations to an empty database, and no later one."""
        newest_of_each_app = list(dict(sorted(migrations)).items())
        script = MIGRATE.format(targets=newest_of_each_app)
        process = self.product.popen("manage", "shell", "--no-imports", "--command", script)
        assert process.wait(timeout=300) == 0
