"""`init --discover` drafts a file that `init` accepts as it stands."""

import tomllib

import pytest

SCHEMA = """
    CREATE TABLE tenants (id bigint PRIMARY KEY);
    CREATE TABLE "Order Items" (tenant_id bigint, id int, made timestamptz DEFAULT now(),
                                PRIMARY KEY (tenant_id, id));
    CREATE TABLE currencies AS SELECT 'eur' AS code;
    CREATE TABLE jobs (id int PRIMARY KEY);
    INSERT INTO tenants SELECT id FROM generate_series(1, 3000) id WHERE {rule} = {shard};
    INSERT INTO "Order Items" SELECT id, n FROM tenants, generate_series(1, 3) n"""


def fleet_by(lab, rule):
    fleet = lab.fleet("a", "b", "c")
    for number, shard in enumerate(fleet.shards.values()):
        shard.sql(SCHEMA.format(rule=rule, shard=number))
    return fleet, [f"{shard.url} password=hush" for shard in fleet.shards.values()]


@pytest.mark.parametrize("rule, key", [
    ("(id + 1) % 3", {"hash": "none", "buckets": 1026}),
    ("(id - id / 3000) / 1000", {"hash": "none"}),
    ("least((hashtext(id::text) & 255) / 80, 2)", {"hash": "hashtext", "buckets": 256})])
def test_the_draft_fits_every_row(lab, rule, key):
    fleet, urls = fleet_by(lab, rule)
    draft = fleet.run("init", "--discover", *urls).stdout
    parsed = tomllib.loads(draft)
    assert parsed["key"] == key and parsed["reference"] == ["currencies"]
    assert parsed["tables"] == {"Order Items": "tenant_id", "tenants": "id"}
    assert "3000 of 3000 sampled values" in draft and "jobs" in draft and "hush" not in draft
    fleet.config.write_text(draft)
    assert fleet.json("init")["misplaced"] == []


def test_it_says_so_when_nothing_fits(lab):
    fleet, urls = fleet_by(lab, "ascii(md5(id || 'secret')) % 3")
    assert "no key function fits" in fleet.fails("init", "--discover", *urls)
