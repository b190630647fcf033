"""Work that must grow no faster than the data, counted by the servers."""

from tests.integration.move.support import (
    FAST, MOVE, adopt, assert_aborted, frozen_at, intact, recorded, statistic)


def test_a_large_key_is_not_walked_from_its_start_for_each_chunk(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE t (k bigint, id int, PRIMARY KEY (k, id))",
                  "INSERT INTO t SELECT k, id FROM keys, generate_series(1,"
                  " CASE WHEN k = 150 THEN 30000 ELSE 2000 END) id WHERE k < 200")
    fleet.set(chunk_size="16kB")
    blocks = "pg_stat_get_blocks_fetched('t_pkey'::regclass)"
    before = statistic(fleet["a"], blocks)
    fleet.run("move", "--key", 150, "--to", "b", *FAST)
    assert fleet["b"].value("SELECT count(*) FROM t WHERE k = 150") == 30000
    assert statistic(fleet["a"], blocks) - before < 12_000


def test_what_a_table_gains_during_a_move_is_not_read_as_one_chunk(lab):
    source = lab.database(lab.server(settings={"log_statement": "all"}))
    fleet = lab.standard_fleet(a=source)
    fleet.set(chunk_size="256kB")
    with intact(fleet):
        with frozen_at(fleet, "attached") as worker:
            source.sql("INSERT INTO t SELECT 150, id, repeat('v', 1900)"
                       " FROM generate_series(10, 1000) id")
        worker.wait()
    assert source.server.log.count("TO STDOUT") > 8 and source.server.log.count("AS total") > 8


def test_status_asks_no_more_of_the_catalog_for_more_moves(lab):
    fleet = lab.standard_fleet(catalog=lab.database(lab.server(settings={"log_statement": "all"})))

    def statements_after_a_move_of(keys):
        fleet.run("move", keys, "--to", "b", *FAST)
        logged = len(fleet.catalog.server.log)
        moves = fleet.json("status")["moves"]
        assert all(move["rows_proved"] == 50 and "grace" in move["waiting"] for move in moves)
        return fleet.catalog.server.log[logged:].count("LOG:")

    assert statements_after_a_move_of("0..10") == statements_after_a_move_of("10..20")


def test_a_large_table_without_an_order_is_refused_before_its_copy(lab):
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint, v text); ALTER TABLE t REPLICA IDENTITY FULL""", """
        INSERT INTO t SELECT k, repeat('v', 1900) FROM keys,
          generate_series(1, CASE k WHEN 0 THEN 20000 ELSE 1 END)""")
    fleet.set(whole_scan_limit="1MB")
    assert "cannot be compared range by range" in fleet.fails(*MOVE)
    assert recorded(fleet, "rows_copied") == 0
    assert_aborted(fleet)
    fleet.set(whole_scan_limit="1GB")
    with intact(fleet):
        fleet.run(*MOVE)

    # An index finds a few rows at once, however large the target is.
    fleet.set(whole_scan_limit="1MB")
    fleet.everywhere("""CREATE TYPE kind AS ENUM ('x'); CREATE INDEX ON t (k);
        ALTER TABLE t ADD kind kind NOT NULL DEFAULT 'x', ADD id uuid DEFAULT gen_random_uuid(),
          ADD PRIMARY KEY (kind, k, id)""")
    fleet.run("move", "--key", 150, "--to", "a", *FAST)
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k = 150") == 1
