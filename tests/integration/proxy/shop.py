"""A fleet with stale copies of moved rows, beside one database that holds the same data whole."""

from harness.proxy import Proxy

SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE customers (k int PRIMARY KEY, name text COLLATE "en-x-icu", mood mood, code text);
CREATE TABLE orders (id int, k int, total numeric(10, 2), weight real, waited interval,
                     placed date, currency text, PRIMARY KEY (k, id));
CREATE TABLE currencies (code text PRIMARY KEY, rate numeric);
CREATE TABLE outbox (note text);
CREATE VIEW big_orders AS SELECT * FROM orders WHERE total > 100;
CREATE FUNCTION order_count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM orders';
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric);
INSERT INTO currencies VALUES ('EUR', 1), ('USD', 0.9), ('CHF', 1.1);
"""
ROWS = """
INSERT INTO customers SELECT k, (ARRAY['a', 'B', 'é', 'Z', 'a-b', 'q"{{,\\'])[k % 6 + 1] || k % 7,
  (enum_range(NULL::mood))[k % 4], 'c' || k FROM generate_series({0}, {1}) k;
INSERT INTO orders SELECT id, k, nullif((k * 37 + id * 11) % 500, 7) / 3.0, k / 4.0,
  k * id * interval '1 minute', '2024-01-01'::date + k * id, (ARRAY['EUR', 'USD'])[id % 2 + 1]
  FROM generate_series({0}, {1}) k, generate_series(1, k % 4) id;
"""


class Shop:
    """a owns ..50 but for key 7, b owns 50..200, and c owns 200.. and key 7."""

    def __init__(self, lab):
        self.whole = lab.database()
        self.whole.sql(SCHEMA + ROWS.format(-5, 299))
        self.fleet = fleet = lab.fleet("a", "b", "c")
        for name, first, last in ("a", -5, 99), ("b", 100, 199), ("c", 200, 299):
            fleet[name].sql(SCHEMA + ROWS.format(first, last))
        fleet.init({"customers": "k", "orders": "k"},
                   {"a": ["..100"], "b": ["100..200"], "c": ["200.."]}, reference=["currencies"])
        fleet.run("move", "50..100", "--to", "b")
        fleet.run("move", "--key", "7", "--to", "c")
        self.proxy = Proxy(fleet)
        for target in self.whole, self.proxy:
            with target.connect() as connection:
                for key in 7, 60:
                    connection.execute("UPDATE orders SET total = 999 + id WHERE k = %s", [key])
                connection.execute("INSERT INTO orders (k, id, total) VALUES (60, 9, 1)")
        assert fleet["a"].value("SELECT count(*) FROM customers WHERE k >= 50") == 50
