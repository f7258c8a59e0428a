"""`data.query` on SQLite, and on a PostgreSQL server that the tests start."""

import contextlib
import datetime
import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pydantic
import pytest

from cluster import free_port
from queries import Queried
from rowmill.components.example_gen.options import DataOptions
from rowmill.components.tables.sql.database import _open_cursor, fetch_result
from rowmill.components.tables.sql.statement import outer_order_by, postgresql_statement
from rowmill.pipeline import load_config
from support import PASSWORD, refusal, rowmill_here, write


def on(folder, database, query, **data):
    found = Queried(folder, query, {}, database=database, **data)
    return {name: found[name] for name in found.features}


def fetched(folder, database, query):
    return Path(fetch_result(DataOptions(database=database, query=query), str(folder))[0]).read_bytes()


@pytest.fixture
def sqlite(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "a b?#%.db")) as connection, connection:
        connection.execute('CREATE TABLE t (id INTEGER, late, "mixed \' ""x""", day TEXT, note TEXT)')
        rows = [(at, None, at, "2024-01-31 08:00:00", "plain") for at in range(3000, 0, -1)]
        rows += [(0, "word", 0.1 + 0.2, None, 'a,"b"\nc'), (2**60, None, "", None, "Total")]
        connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
    return f"sqlite:///{path}"


def test_sqlites_columns_get_the_types_of_all_their_values(tmp_path, sqlite):
    found = on(tmp_path, sqlite, "SELECT * FROM t; -- all; of (it")
    assert {name: cells[-3:] for name, cells in found.items()} == {
        "id": [1, 0, 2**60],
        "late": [None, "word", None],
        'mixed \' "x"': [1, 0.1 + 0.2, None],
        "day": [datetime.datetime(2024, 1, 31, 8), None, None],
        "note": ["plain", 'a,"b"\nc', "Total"],
    }
    assert on(tmp_path, sqlite, "SELECT id, id FROM t ORDER BY id")["id_1"][:3] == [0, 1, 2]
    assert on(tmp_path, sqlite, "SELECT id, note FROM t LIMIT 2", missing=[3000], drop=["note"]) == {"id": [None, 2999]}


def values(*cells):
    return " UNION ALL ".join(f"SELECT {cell} AS x" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        (["'2E5'", "'1E3'", "'7E1'"], ["2E5", "1E3", "7E1"]),
        (["'1.10'", "'1.1'", "'N/A'", "NULL"], ["1.10", "1.1", None, None]),
        (["'1,2'", "'1,10'"], ["1,2", "1,10"]),
        (["'true'", "'false'"], ["true", "false"]),
        (["'it''s'", "'NULL or'", "x'00ff'"], ["it's", "NULL or", "00FF"]),
        (["'2024-01-31T08:00:00Z'", "''"], [datetime.datetime(2024, 1, 31, 8), None]),
        (["NULL", "-9223372036854775808", "''"], [None, -(2**63), None]),
        (["1", "1e-300", "1e30", "-9e999"], [1, 1e-300, 1e30, float("-inf")]),
        (["1", "2.5", "'NA'", "'4'"], [1, 2.5, None, 4]),
        (["12010", "'02494'", "'K1A 0B1'"], ["12010", "02494", "K1A 0B1"]),
        (["1", "2.5", "'4'"], [1, 2.5, 4]),
        (["'2024-01-31'", "'2024-02-01 08:00'"], [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1, 8)]),
        (["NULL"], [None]),
    ],
)
def test_sqlites_text_stays_text_and_its_numbers_stay_exact(tmp_path, sqlite, cells, read):
    assert on(tmp_path, sqlite, values(*cells)) == {"x": read}


def test_sqlites_text_is_read_as_a_declared_type_and_must_be_utf8(tmp_path, sqlite):
    assert on(tmp_path, sqlite, values("'1.10'", "'2'"), columns={"x": "float"}) == {"x": [1.1, 2]}
    assert "'x' holds text that is not UTF-8" in refusal(on, tmp_path, sqlite, values("CAST(x'fc' AS TEXT)"))


def test_sqlites_names_keep_their_letter_case(tmp_path, sqlite):
    query = 'SELECT 1 AS A, 2 AS a, 3 AS a, 4 AS "b:1"'
    assert on(tmp_path, sqlite, query) == {"A": [1], "a": [2], "a_1": [3], "b:1": [4]}


def test_sqlite_refuses_a_join_with_more_rows_than_allowed_and_than_it_has_bytes(tmp_path, sqlite):
    query = "SELECT a.id FROM t a, t b"
    said = refusal(on, tmp_path, sqlite, f"{query} ORDER BY 1", max_join_rows=1_000_000)
    assert "gives over 1,000,000 rows" in said and "raise data.max_join_rows" in said
    assert len(on(tmp_path, sqlite, f"{query} WHERE a.id = b.id", max_join_rows=1)["id"]) == 3002


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM t RETURNING *", "should be one SELECT"),
        ("SELECT * FROM t; DROP TABLE t", "should be one SELECT"),
        ("WITH a AS (SELECT 1) DELETE FROM t", "syntax error"),
        ("SELECT 1) UNION SELECT (2", 'near ")": syntax error'),
        ("SELECT * FROM t; SELECT 1;", "should be one SELECT"),
        ("SELECT * FROM t; /* a; */ DELETE FROM t; -- b", "should be one SELECT"),
        ("SELECT * FROM t); DELETE FROM t; SELECT (1", "should be one SELECT"),
        ("COMMIT; DELETE FROM t", "should be one SELECT"),
        ("PRAGMA journal_mode = WAL", "should be one SELECT"),
        ("SELECT 1;\0", "NUL character"),
        ("SELECT idd FROM t", ".db: no such column: idd."),
        ("SELECT * FROM t WHERE id < 0", "gives no rows"),
    ],
)
def test_sqlite_is_only_read(tmp_path, sqlite, query, message):
    before = (file := Path(sqlite.removeprefix("sqlite:///"))).read_bytes()
    assert message in refusal(on, tmp_path, sqlite, query) and file.read_bytes() == before


@pytest.mark.parametrize(
    "statement", ["ATTACH '{}' AS other", "ATTACH 'file:{}?mode=rwc' AS other", "VACUUM INTO '{}'"]
)
@pytest.mark.parametrize("before", ["", "SELECT 1; ", "SELECT 1); ", "COMMIT; "])
def test_sqlite_writes_no_other_file(tmp_path, sqlite, before, statement):
    other = tmp_path / "other.db"
    assert "should be one SELECT" in refusal(fetched, tmp_path, sqlite, before + statement.format(other))
    assert not other.exists()


def test_sqlites_connection_itself_is_read_only(sqlite):
    def delete():
        with _open_cursor(DataOptions(database=sqlite, query="SELECT 1")) as cursor:
            cursor.execute("DELETE FROM t")

    assert "readonly database" in refusal(delete)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("SELECT id AS [it's] FROM t WHERE note = 'Total' OR note = '('", "it's"),
        ("SELECT id AS `5\" (nominal` FROM t WHERE note = 'Total';", '5" (nominal'),
        ("SELECT id AS [a;b] FROM t WHERE note IN ('Total', ';') /* ; */ ;; -- it's all;", "a;b"),
        ("SELECT id AS n FROM t WHERE note = 'Total' -- the end;", "n"),
    ],
)
def test_sqlites_names_may_hold_quotes_brackets_and_semicolons(tmp_path, sqlite, query, name):
    assert on(tmp_path, sqlite, query) == {name: [2**60]}


@pytest.mark.parametrize(
    ("statement", "is_ordered"),
    [
        ("SELECT n FROM t ORDER /* ; */ BY n", True),
        ("SELECT 'é;(', $a$;($a$, E'\\';(', U&'\\0061;' AS \"é;\" FROM t /* /* ; */ ( */ order\nby 1", True),
        ("SELECT rank() OVER (ORDER BY n), 'ORDER BY' FROM (SELECT n FROM t ORDER BY n) u /* ORDER BY n */", False),
    ],
)
def test_a_postgresql_statements_end_and_order_are_found_outside_quotes(statement, is_ordered):
    assert postgresql_statement(statement) == postgresql_statement(f"{statement};; -- a; b") == statement
    assert outer_order_by(statement)[0] == is_ordered
    assert "should be one SELECT" in refusal(postgresql_statement, f"{statement}; COMMIT")


def test_a_sqlite_url_is_relative_to_its_config_and_must_name_a_database(tmp_path):
    config = load_config(
        write(tmp_path / "c.yaml", "data: {database: 'sqlite:///shop.db', query: SELECT * FROM t, label: y}")
    )
    assert (config.data.database, config.resolved_name) == (f"sqlite:///{tmp_path}/shop.db", "shop-y")
    assert "there is no file" in refusal(on, tmp_path, config.data.database, "SELECT * FROM t")
    path = write(tmp_path / "shop.db", "a,b\n" * 100)
    assert "not a database" in refusal(on, tmp_path, f"sqlite://{path}", "SELECT * FROM t")


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{PASSWORD}@127.0.0.1/shop",
        f"postgres://127.0.0.1/shop?sslmode=require&pass%77ord={PASSWORD}",
        f"postgresql://me:a/b@{PASSWORD}@127.0.0.1/shop",
        f"mysql://me:{PASSWORD}@127.0.0.1/shop",
        f"host=127.0.0.1 password={PASSWORD}",
        {"password": PASSWORD},
    ],
)
def test_a_password_in_the_url_is_refused_and_not_repeated(url):
    with pytest.raises(pydantic.ValidationError) as caught:  # As a user of the component meets it.
        DataOptions(database=url, query="SELECT 1")
    said = [refusal(load_config, {"data": {"database": url, "query": "SELECT 1"}}), str(caught.value)]
    if isinstance(url, str):
        assert "set $PGPASSWORD" in said[0]
        said += [refusal(load_config, {}, [f"data.database=[{url}"])]
    if str(url).startswith("postgres"):
        said += [refusal(load_config, {"data": {"path": url}})]
    assert not any(PASSWORD in text for text in said)


@pytest.fixture(scope="module")
def postgresql():
    """The URL of a server of its own, which wants a password, and a function that runs SQL there."""
    if not (initdb := shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed")
    programs, user = (
        Path(initdb).resolve().parent,
        "nobody" if os.geteuid() == 0 else None,
    )  # It refuses to run as root.
    port = free_port()
    url = f"postgresql://rowmill@127.0.0.1:{port}/postgres"

    def execute(sql):
        subprocess.run([programs / "psql", "-qX", url, "-c", sql], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if user:
            shutil.chown(folder, user)
        secret = f"--pwfile={write(Path(folder, 'password'), PASSWORD)}"
        command = [
            initdb,
            "data",
            "-U",
            "rowmill",
            secret,
            "--auth=scram-sha-256",
            "--no-sync",
            "--encoding=UTF8",
            "--no-locale",
        ]
        subprocess.run(command, check=True, capture_output=True, user=user, cwd=folder)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        command += ["-c", "TimeZone=Asia/Tokyo", "-c", "log_min_error_statement=panic"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, user=user, cwd=folder) as process:
            try:
                next(line for line in process.stderr if "ready to accept connections" in line)
                patch.setenv("PGPASSWORD", PASSWORD)
                yield url, execute
            finally:
                process.terminate()
                process.communicate()


@pytest.mark.slow
@pytest.mark.ci
class TestPostgreSQL:
    def test_types_keep_their_meaning(self, tmp_path, postgresql):
        url, execute = postgresql
        execute("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN count AS integer")
        noon, key = datetime.datetime(2024, 1, 31, 12), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
        cells = {
            "12345.678::numeric(10, 3)": 12345.678,
            "'NaN'::numeric": None,
            "9007199254740993::numeric(18)": 9007199254740993,
            "2.5::money": 2.5,
            "7::count": 7,
            "'2024-01-31 14:00+02'::timestamptz": noon,
            "'2024-01-31 12:00'::timestamp": noon,
            "'2024-01-31 23:00Z'::timestamptz::date": noon.replace(hour=0),
            "'infinity'::date": None,
            "interval '1 day 2.5 seconds'": 86402.5,
            "'glad'::mood": "glad",
            f"'{key}'::uuid": key,
            "'ab'::char(4)": "ab",
            "ARRAY['a', 'b']::varchar[]": ["a", "b"],
            "ARRAY[1.5, 2]": [1.5, 2],
            "true": True,
        }
        found = on(tmp_path, url, "SELECT " + ", ".join(f'{sql} AS "C {at}"' for at, sql in enumerate(cells)))
        assert found == {f"C {at}": [value] for at, value in enumerate(cells.values())}

    def test_text_stays_text_and_names_keep_their_letter_case(self, tmp_path, postgresql):
        query = """SELECT * FROM (VALUES ('2E5', '1.10'), ('1E3', '1.1')) AS t("A", a)"""
        assert on(tmp_path, postgresql[0], query) == {"A": ["1E3", "2E5"], "a": ["1.1", "1.10"]}

    @pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "LATIN9"])
    def test_a_database_in_another_encoding(self, tmp_path, postgresql, encoding):
        url, execute = postgresql
        execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
        url = url.removesuffix("postgres") + encoding.lower()
        cities = "(VALUES ('Z' || chr(252) || 'rich'), ('Gen' || chr(232) || 've')) AS t(city)"
        query = f"SELECT city AS größe FROM {cities} WHERE city <> 'Zürich'"
        assert on(tmp_path, url, query) == {"größe": ["Genève"]}

    def test_a_join_that_is_far_too_large_is_refused(self, tmp_path, postgresql):
        url, execute = postgresql
        execute("CREATE TABLE many AS SELECT n, 1 AS k FROM generate_series(1, 30000) n")
        for join in ("CROSS JOIN many b", "JOIN many b USING (k) ORDER BY b.n"):
            said = refusal(on, tmp_path, url, f"SELECT a.n FROM many a {join}", max_join_rows=2_000_000)
            assert "gives over 2,000,000 rows" in said
        assert len(on(tmp_path, url, "SELECT n FROM many JOIN many b USING (n)", max_join_rows=1)["n"]) == 30000

    def test_the_result_follows_the_content_and_not_where_rows_lie(self, tmp_path, postgresql):
        url, execute = postgresql
        execute("CREATE TABLE moved AS SELECT n, n % 7 AS k FROM generate_series(1, 5000) n")
        query = "SELECT *, rank() OVER (ORDER BY k) FROM moved -- ORDER BY n"
        before = fetched(tmp_path, url, query)
        execute("UPDATE moved SET n = n WHERE n % 3 = 0")
        assert fetched(tmp_path, url, query) == before
        execute("UPDATE moved SET k = 9 WHERE n = 77")
        assert fetched(tmp_path, url, query) != before
        assert on(tmp_path, url, "SELECT n FROM moved ORDER BY n DESC;")["n"] == list(range(5000, 0, -1))

    def test_it_is_only_read_and_its_errors_are_short(self, tmp_path, postgresql, monkeypatch):
        url, execute = postgresql
        execute("CREATE TABLE kept AS SELECT 1 AS number; CREATE SEQUENCE counter")
        for query, message in {
            "WITH gone AS (DELETE FROM kept RETURNING *) SELECT * FROM gone": "must be at the top level.",
            "SELECT nextval('counter')": "cannot execute nextval() in a read-only transaction.",
            "SELECT numbr FROM kept": 'does not exist. Perhaps you meant to reference the column "kept.number".',
            "SELECT 1 / (n - 200000) FROM generate_series(1, 200000) n": "postgres: division by zero.",
        }.items():
            assert refusal(on, tmp_path, url, query).endswith(message)
        monkeypatch.setenv("PGPASSWORD", "not-the-one")
        said = refusal(on, tmp_path, url, "SELECT 1")
        assert "password authentication failed" in said and "$PGPASSWORD" in said and "not-the-one" not in said

    def test_a_query_cannot_leave_the_read_only_transaction(self, tmp_path, postgresql):
        url, execute = postgresql
        execute("CREATE TABLE guarded AS SELECT 1 AS n")
        messages = {
            "DELETE FROM guarded RETURNING *": "should be one SELECT",
            "COMMIT": "should be one SELECT",
            "COMMIT; DELETE FROM guarded": "should be one SELECT",
            "SELECT 1; COMMIT; DELETE FROM guarded": "should be one SELECT",
            "SELECT 1) a; COMMIT; DELETE FROM guarded; SELECT * FROM (SELECT 1": "should be one SELECT",
            "SELECT 1) a, (SELECT 2": 'syntax error at or near ")"',
            "SET TRANSACTION READ WRITE": "should be one SELECT",
            "SELECT set_config('transaction_read_only', 'off', false)": "must be set before any query",
            "SELECT * INTO copied FROM guarded": "INTO is not allowed here",
            "SELECT * FROM guarded FOR UPDATE": "read-only transaction",
        }
        said = {query: refusal(on, tmp_path, url, query) for query in messages}
        assert {query: text for query, text in said.items() if messages[query] not in text} == {}

        def run_unchecked(sql):
            with _open_cursor(DataOptions(database=url, query=sql)) as cursor:
                cursor.execute(sql)

        # The server refuses these too, without Rowmill's own check.
        assert "multiple commands" in refusal(run_unchecked, "COMMIT; DELETE FROM guarded")
        assert "read-only transaction" in refusal(run_unchecked, "DELETE FROM guarded")
        assert on(tmp_path, url, 'SELECT n AS "it\'s;" FROM guarded; -- all; of (it') == {"it's;": [1]}

    def test_a_run_keeps_the_result_and_not_the_password(self, tmp_path, postgresql):
        url, execute = postgresql
        execute("CREATE TABLE sales AS SELECT n, (n * 0.25)::numeric(8, 2) AS y FROM generate_series(1, 300) n")
        text = f"data: {{database: '{url}', query: SELECT * FROM sales, label: y}}\ntrain: {{epochs: 1}}"
        root = ("--root", tmp_path / "root")
        printed = [rowmill_here("run", write(tmp_path / "c.yaml", text), *root, "--verbose")]
        execute("DROP TABLE sales")
        printed += [rowmill_here("reproduce", "latest", *root, "--json")]
        assert '"identical": true' in printed[1].stdout
        assert not any(PASSWORD in done.stdout + done.stderr for done in printed)
        assert not [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def test_sqlites_numbers_are_not_read_by_the_decimal_comma_of_a_text_column(tmp_path, sqlite):
    found = on(
        tmp_path,
        sqlite,
        "SELECT 1.125 AS w, '1,5' AS size UNION ALL SELECT 2.375, '10,25'",
        decimal=",",
        columns={"size": "float"},
    )
    assert found == {"w": [1.125, 2.375], "size": [1.5, 10.25]}
