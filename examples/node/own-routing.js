// Routes by asking the catalog once for each key, so it works with any key function.
// usage: node own-routing.js CATALOG_URL SHARD=URL... < keys
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const [catalogUrl, ...shards] = process.argv.slice(2);
const pools = new Map(
  shards.map((shard) => {
    const [name, connectionString] = shard.split(/=(.*)/);
    return [name, new pg.Pool({ connectionString })];
  }),
);
const catalog = new pg.Client({ connectionString: catalogUrl });
await catalog.connect();

const owners = new Map();
catalog.on("notification", async ({ payload: version }) => {
  owners.clear();
  // Cleanup keeps the moved rows until this router has the new version.
  await catalog.query("SELECT ballast.acknowledge('node', $1)", [version]);
});
await catalog.query("LISTEN ballast_map");

async function owner(key) {
  if (!owners.has(key)) {
    const { rows } = await catalog.query("SELECT ballast.locate($1)", [key]);
    owners.set(key, rows[0].locate);
  }
  return owners.get(key);
}

// Runs a statement on the key's owner, wherever a move has just taken it.
async function run(key, sql) {
  for (const deadline = Date.now() + 20_000; ; await sleep(5)) {
    const client = await pools.get(await owner(key)).connect();
    try {
      await client.query("BEGIN");
      await client.query("SELECT ballast.guard($1)", [key]);
      const { rows } = await client.query(sql, [key]);
      await client.query("COMMIT");
      return rows;
    } catch (error) {
      await client.query("ROLLBACK");
      if (error.code !== "BA001" || Date.now() > deadline) throw error;
      owners.delete(key);
    } finally {
      client.release();
    }
  }
}

for await (const key of createInterface({ input: process.stdin })) {
  const [{ count }] = await run(key, "SELECT count(*) FROM t WHERE k = $1");
  console.log(await owner(key), count);
}
await Promise.all([catalog, ...pools.values()].map((connection) => connection.end()));
