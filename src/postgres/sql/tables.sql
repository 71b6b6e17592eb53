-- Every table that a mirror could take, with what would stand in the way. Partitions count as part of their root.
WITH RECURSIVE tree(root, oid) AS (
  SELECT c.oid, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition
    AND nspname NOT IN ('information_schema', '_lake', '_lake_catalog') AND nspname !~ '^pg_'
    -- The work tables of pg_repack hold another table's rows, hidden columns and all.
    AND NOT (nspname = 'repack' AND relname ~ '^(log|table)_\d+$')
  UNION ALL
  SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid
  JOIN pg_class child ON child.oid = inhrelid AND child.relispartition
)
SELECT r.oid::int8::float8 AS oid, n.nspname AS schema, r.relname AS name,
       min(c.relowner::regrole::text) FILTER (WHERE NOT pg_has_role(c.relowner, 'USAGE')) AS "otherOwner",
       bool_or((SELECT rolsuper FROM pg_roles WHERE oid = c.relowner)) AS "superuserOwns",
       bool_and(has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE')) IS TRUE AS readable,
       bool_or(row_security_active(c.oid)) AS "hidesRows",
       ARRAY(SELECT inhrelid::int8::float8 FROM pg_inherits WHERE inhparent = r.oid AND r.relkind = 'r') AS children
FROM tree JOIN pg_class r ON r.oid = root JOIN pg_namespace n ON n.oid = r.relnamespace JOIN pg_class c ON c.oid = tree.oid
GROUP BY r.oid, n.nspname, r.relname, r.relkind
ORDER BY n.nspname, r.relname
