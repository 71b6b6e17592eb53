-- Every table and partition, with what tells which other table it comes from.
SELECT c.oid::int8::float8 AS oid, nspname AS schema, relname AS name, relispartition AS "isPartition",
       relkind = 'p' OR relhassubclass AS "isParent", relkind = 'p' AS "isPartitioned",
       ARRAY(SELECT inhparent::int8::float8 FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno) AS parents,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND nspname NOT IN ('information_schema', '_lake', '_lake_catalog') AND nspname !~ '^pg_'
ORDER BY c.oid
