-- The columns that the generated column $2 of the table $1 is computed from. Its stored expression names each as a Var.
SELECT attname::text AS name, format_type(atttypid, atttypmod) AS type,
       nullif(nullif(attcollation, 0), 'pg_catalog."default"'::regcollation::oid)::regcollation::text AS collation,
       attstorage IN ('x', 'e') AND NOT (atttypid IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod BETWEEN 0 AND 260)
         AS "mayBeLarge"
FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid
WHERE attrelid = $1::text::regclass AND position(':varattno ' || attnum || ' ' IN adbin::text) > 0
  AND adnum = (SELECT attnum FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname = $2)
ORDER BY attnum
