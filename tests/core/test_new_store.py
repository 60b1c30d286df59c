"""A new store is made from the models, and has to equal one that the migrations made."""

import re

import pytest

from tests.product import Product
from tests.releases.databases import Database
from tests.team.conftest import new_database  # noqa: F401

pytestmark = pytest.mark.long

# PostgreSQL keeps the name that an index got before its table or column was renamed.
GENERATED_INDEX_NAME = re.compile(r"(?<=INDEX )\w+(_[0-9a-f]{8}\w*|_pkey\d?|_key\d?) ")
TABLES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'",
    "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
}


def described(database):
    tables = [name for [name] in database.run(TABLES[database.kind])]
    return {
        "schema": sorted(GENERATED_INDEX_NAME.sub("", line) for line in database.schema()),
        "migrations": database.migrations(),
        "rows": {name: database.run(f"SELECT count(*) FROM {name}") for name in tables},
    }


@pytest.mark.parametrize("kind", TABLES)
def test_a_new_store_is_what_the_migrations_make(request, tmp_path, kind):
    def empty_database(name):
        url = request.getfixturevalue("new_database")() if kind == "postgresql" else ""
        (tmp_path / name).mkdir()
        return Database(Product(tmp_path / name, KRAMWEB_DATABASE_URL=url))

    created, migrated = empty_database("created"), empty_database("migrated")
    assert migrated.product.popen("manage", "migrate", "--verbosity", 0).wait() == 0
    for database in (created, migrated):
        database.product.json("sessions")
    assert described(created) == described(migrated)
