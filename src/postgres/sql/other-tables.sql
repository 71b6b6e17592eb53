-- What has rows and a name, but cannot be mirrored as a table of its own.
SELECT c.oid::int8::float8 AS oid, nspname AS schema, relname AS name,
       CASE WHEN relispartition THEN 'partition' WHEN relkind = 'f' THEN 'foreign' WHEN relkind = 'm' THEN 'materialized'
            ELSE 'unlogged' END AS kind,
       pg_partition_root(c.oid)::int8::float8 AS root
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE (relkind IN ('f', 'm') OR relkind IN ('r', 'p') AND (relpersistence = 'u' OR relispartition))
  AND nspname NOT IN ('information_schema', '_lake', '_lake_catalog') AND nspname !~ '^pg_'
ORDER BY nspname, relname
