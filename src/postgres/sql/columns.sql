-- The columns of every table that a mirror could take. A key is the table's own, or that of one of its partitions.
SELECT t.schema, t.name, json_agg(json_build_object(
         'name', a.attname,
         'type', format_type(a.atttypid, a.atttypmod),
         'inKey', EXISTS (
           SELECT FROM pg_index i JOIN pg_attribute k ON k.attrelid = i.indrelid AND k.attnum = ANY (i.indkey)
           WHERE i.indrelid = ANY (a.attrelid || ARRAY(SELECT relid::oid FROM pg_partition_tree(a.attrelid)))
             AND (i.indisprimary OR i.indisreplident) AND k.attname = a.attname)
       ) ORDER BY a.attnum) AS columns
FROM (
  \i tables.sql
) t
JOIN pg_attribute a ON a.attrelid = t.oid::int8::oid AND a.attnum > 0 AND NOT a.attisdropped
GROUP BY t.schema, t.name
ORDER BY t.schema, t.name
