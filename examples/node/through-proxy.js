// Behind `ballast proxy`, an application needs to know nothing of shards.
// usage: node through-proxy.js URL KEY...
import pg from "pg";

const [connectionString, ...keys] = process.argv.slice(2);
const client = new pg.Client({ connectionString });
await client.connect();

for (const key of keys) {
  await client.query("BEGIN");
  await client.query("INSERT INTO t SELECT $1, max(id) + 1, 'new' FROM t WHERE k = $1", [key]);
  await client.query("COMMIT");
  const { rows } = await client.query({
    name: "count",
    text: "SELECT count(*) FROM t WHERE k = $1",
    values: [key],
  });
  console.log(key, rows[0].count);
}
console.log("all", (await client.query("SELECT count(*) FROM t")).rows[0].count);
await client.end();
