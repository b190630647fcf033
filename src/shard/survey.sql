-- Weighs one shard's rows; see survey.h. $1 is the positions to cut at, $2 the keys to list, and
-- $3 the number of cells. The placeholder gives (leaf, stratum, key, way_here, rows, bytes),
-- already scaled up. A leaf that is read whole has no stratum, and only a salted key has way_here.
WITH sampled AS MATERIALIZED (
  SELECT s.*, ballast.position_of(s.key) AS position,
         p.key IS NOT NULL OR way_here IS NOT NULL AS pinned,
         coalesce(way_here, p.owner = (SELECT name FROM ballast.shard)) AS pinned_here
  FROM ({leaves}) s LEFT JOIN ballast.pin p ON p.key = s.key
), whole AS MATERIALIZED (
  SELECT sum(bytes) AS bytes FROM sampled
), positions AS (
  SELECT position, sum(rows) AS rows, sum(bytes) AS bytes,
         sum(sum(bytes)) OVER (ORDER BY position) - sum(bytes) AS before
  FROM sampled WHERE NOT pinned GROUP BY position
), strata AS (
  SELECT sum(bytes) AS bytes,
         CASE WHEN lag(stratum) OVER pages = stratum - 1 THEN lag(sum(bytes)) OVER pages ELSE 0 END
           AS previous
  FROM sampled
  WHERE stratum IS NOT NULL AND coalesce(pinned_here, position <@ (SELECT owned FROM ballast.shard))
  GROUP BY leaf, stratum WINDOW pages AS (PARTITION BY leaf ORDER BY stratum)
)
-- A position that fills a cell is alone in it.
SELECT 'cell', NULL::text, max(position), sum(rows), sum(bytes) FROM positions
GROUP BY width_bucket(position, $1::bigint[]), floor(before * $3 / (SELECT bytes FROM whole)),
         bytes * $3 >= (SELECT bytes FROM whole)
UNION ALL
SELECT CASE WHEN NOT way_here THEN 'away' WHEN pinned THEN 'pin' ELSE 'key' END,
       key::text, position, sum(rows), sum(bytes)
FROM sampled WHERE position IS NOT NULL GROUP BY key, position, pinned, way_here
HAVING pinned OR sum(bytes) * 200 >= (SELECT bytes FROM whole) OR key = ANY ($2::{key}[])
UNION ALL
-- With one page from each stratum, the variance is half the sum of squared differences between
-- neighbours. Pages that gave no row count as zero.
SELECT 'variance', NULL, NULL, NULL, sum(bytes * (bytes - previous)) FROM strata
ORDER BY 3, 2
