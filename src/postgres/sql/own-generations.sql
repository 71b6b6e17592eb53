-- By the root's attnums, the columns that the partition `leaf` generates otherwise than `root` does. The two may number
-- their columns differently, so their stored expressions are compared without those numbers, and by the columns' names.
-- A query of the root computes a virtual column by the root's expression all the same, so that one is given for it.
SELECT jsonb_object_agg(in_root.attnum, jsonb_build_object(
  'from', ARRAY(SELECT DISTINCT unnest(CASE in_root.attgenerated WHEN 'v' THEN root_inputs ELSE inputs END) ORDER BY 1),
  'stamp', CASE in_root.attgenerated
             WHEN 'v' THEN left(encode(sha256(convert_to(theirs.adbin, 'UTF8')), 'hex'), 16)
             ELSE left(encode(sha256(convert_to(ours.adbin, 'UTF8')), 'hex'), 16) || ' ' || inputs::text END))
FROM pg_attribute in_root
JOIN pg_attrdef theirs ON (theirs.adrelid, theirs.adnum) = (root.oid, in_root.attnum)
JOIN pg_attribute in_leaf ON (in_leaf.attrelid, in_leaf.attname) = (leaf.oid, in_root.attname)
JOIN pg_attrdef ours ON (ours.adrelid, ours.adnum) = (leaf.oid, in_leaf.attnum)
CROSS JOIN LATERAL (
  SELECT ARRAY(SELECT var[1]::int FROM regexp_matches(theirs.adbin, ':varattno ([0-9]+)', 'g') var) AS root_inputs,
         ARRAY(SELECT (SELECT attnum::int FROM pg_attribute WHERE attrelid = root.oid AND attname = (
                         SELECT attname FROM pg_attribute WHERE attrelid = leaf.oid AND attnum = var[1]::int))
               FROM regexp_matches(ours.adbin, ':varattno ([0-9]+)', 'g') var) AS inputs
  OFFSET 0) used
WHERE in_root.attrelid = root.oid AND in_root.attgenerated <> ''
  AND (inputs <> root_inputs
       OR regexp_replace(ours.adbin, ':(location|list_start|list_end|varattno|varattnosyn) -?[0-9]+', '', 'g')
          <> regexp_replace(theirs.adbin, ':(location|list_start|list_end|varattno|varattnosyn) -?[0-9]+', '', 'g'))
