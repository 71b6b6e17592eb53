-- One Shape (see shape.ts) for each table in $1. It takes no lock on any user's table, so that it neither waits for a
-- migration nor, inside the trigger, deadlocks with one. That rules out pg_partition_tree and pg_relation_size.
SELECT jsonb_strip_nulls(jsonb_build_object(
  'oid', root.oid::int8,
  'schema', (SELECT nspname FROM pg_namespace WHERE oid = root.relnamespace),
  'name', root.relname,
  'kind', CASE WHEN root.relispartition THEN 'partition' WHEN root.relkind = 'p' THEN 'partitioned' ELSE 'table' END,
  'comment', (SELECT description FROM pg_description
              WHERE objoid = root.oid AND classoid = 'pg_class'::regclass AND objsubid = 0),
  'lastAttnum', root.relnatts,
  'primaryKey', (SELECT conkey FROM pg_constraint WHERE conrelid = root.oid AND contype = 'p'),
  'memberships', (SELECT jsonb_object_agg(pubname, member.oid::int8)
                  FROM pg_publication_rel member JOIN pg_publication p ON p.oid = prpubid
                  WHERE prrelid = root.oid AND pubname ~ '^lake_.*_[0-9a-f]{8}$'),
  'triggerStamp', (SELECT string_agg(xmin::text, ' ' ORDER BY evtname) FROM pg_event_trigger
                   WHERE evtname IN ('lake_ddl', 'lake_drop', 'lake_rewrite') AND evtenabled = 'A'
                   HAVING count(*) = 3 AND EXISTS (
                     SELECT FROM pg_class WHERE relname = 'signing_key' AND relnamespace = to_regnamespace('_lake')
                       AND has_table_privilege(oid, 'SELECT'))),

  'columns', (
    SELECT coalesce(jsonb_agg(jsonb_build_object(
      'attnum', attnum,
      'name', attname,
      'notNull', attnotnull,
      'streamed', attgenerated = ANY (server.streamed),
      'generated', CASE WHEN attgenerated <> '' THEN (
        SELECT jsonb_build_object(
          'from', ARRAY(SELECT DISTINCT var[1]::int FROM regexp_matches(adbin, ':varattno ([0-9]+)', 'g') var ORDER BY 1),
          'stamp', left(encode(sha256(convert_to(adbin, 'UTF8')), 'hex'), 16))
        FROM pg_attrdef WHERE adrelid = root.oid AND adnum = attnum) END,
      'default', CASE WHEN atthasdef AND attgenerated = ''
                      THEN (SELECT pg_get_expr(adbin, 0) FROM pg_attrdef WHERE adrelid = root.oid AND adnum = attnum) END,
      'comment', (SELECT description FROM pg_description
                  WHERE objoid = root.oid AND classoid = 'pg_class'::regclass AND objsubid = attnum),
      'type', (
        WITH RECURSIVE step(type, modifier, dimensions, delimiter, depth) AS (
          SELECT atttypid, atttypmod, attndims::int, NULL::"char", 0
          UNION ALL
          SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                 CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
                 CASE WHEN delimiter IS NULL THEN greatest(dimensions, typndims) ELSE dimensions END,
                 CASE typtype WHEN 'd' THEN delimiter ELSE typdelim END,
                 depth + 1
          FROM step, LATERAL (SELECT * FROM pg_type WHERE oid = step.type OFFSET 0) t
          WHERE typtype = 'd' OR typoutput = 'array_out'::regproc AND delimiter IS NULL
        )
        SELECT jsonb_build_object(
          'oid', atttypid::int8, 'modifier', atttypmod, 'sql', format_type(atttypid, atttypmod),
          'baseOid', type::int8, 'baseModifier', modifier,
          'extension', (
            \i extension.sql
          ),
          'array', CASE WHEN delimiter IS NOT NULL
                        THEN jsonb_build_object('dimensions', dimensions, 'delimiter', delimiter::text) END)
        FROM step ORDER BY depth DESC LIMIT 1)
    ) ORDER BY attnum), '[]')
    FROM pg_attribute WHERE attrelid = root.oid AND attnum > 0 AND NOT attisdropped),

  'spellings', (
    WITH RECURSIVE used(type) AS (
      SELECT atttypid FROM pg_attribute WHERE attrelid = root.oid AND attnum > 0 AND atttypid >= 16384
      UNION
      SELECT part FROM used, LATERAL (SELECT * FROM pg_type WHERE oid = used.type OFFSET 0) t, unnest(
        ARRAY[typbasetype, typelem]
        || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
        || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)) part
      WHERE part >= 16384
    )
    SELECT jsonb_object_agg(id, spelling) FROM used, LATERAL (
      SELECT oid::text, xmin::text || ' ' || enumlabel FROM pg_enum WHERE enumtypid = used.type
      UNION ALL
      SELECT used.type::text, string_agg(attnum || ':' || atttypid, ' ' ORDER BY attnum) FROM pg_attribute
      WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = used.type) AND attnum > 0 HAVING count(*) > 0
    ) spelled(id, spelling)),

  'leaves', (
    WITH RECURSIVE tree(oid, attached) AS (
      SELECT root.oid, ''
      UNION ALL
      SELECT inhrelid, attached || ' ' || link.xmin::text
      FROM tree, LATERAL (SELECT xmin, inhrelid FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) link
      WHERE root.relkind = 'p'
    )
    SELECT coalesce(jsonb_agg(jsonb_build_object(
      'oid', leaf.oid::int8,
      'schema', (SELECT nspname FROM pg_namespace WHERE oid = leaf.relnamespace),
      'name', leaf.relname,
      'streamed', leaf.relkind = 'r' AND leaf.relpersistence = 'p',
      'filenode', leaf.relfilenode::int8,
      'attachedStamp', attached,
      'columnsStamp', own.stamp,
      'order', coalesce(own.streamed, '{}'),
      'missing', own.missing,
      'generated', CASE WHEN leaf.oid <> root.oid THEN (
        \i own-generations.sql
      ) END,
      'key', CASE WHEN cardinality(own.key) = identity.indnkeyatts THEN own.key END
    ) ORDER BY leaf.oid), '[]')
    FROM tree
    CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid AND relkind <> 'p' OFFSET 0) leaf
    LEFT JOIN LATERAL (
      SELECT indnkeyatts, (indkey::int2[])[0:indnkeyatts - 1] AS attnums FROM pg_index
      WHERE indrelid = leaf.oid AND indisvalid AND indimmediate
        AND CASE leaf.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
      LIMIT 1) identity ON true
    CROSS JOIN LATERAL (
      SELECT left(encode(sha256(string_agg(attnum || ':' || xmin::text, ' ' ORDER BY attnum)::bytea), 'hex'), 16) AS stamp,
             array_agg(in_root ORDER BY attnum) FILTER (WHERE streamed) AS streamed,
             array_agg(in_root ORDER BY in_root) FILTER (WHERE streamed AND attnum = ANY (identity.attnums)) AS key,
             jsonb_object_agg(in_root, attmissingval::text) FILTER (WHERE atthasmissing) AS missing
      FROM (SELECT xmin, attnum, atthasmissing, attmissingval, attgenerated = ANY (server.streamed) AS streamed,
                   (SELECT attnum FROM pg_attribute WHERE attrelid = root.oid AND attname = a.attname) AS in_root
            FROM pg_attribute a WHERE attrelid = leaf.oid AND attnum > 0 AND NOT attisdropped OFFSET 0) columns
    ) own)
)) AS shape
FROM unnest($1::oid[]) wanted(oid),
     LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid AND relkind IN ('r', 'p') OFFSET 0) root,
     (SELECT CASE WHEN current_setting('server_version_num')::int >= 180000 THEN '{"",s}' ELSE '{""}' END::"char"[]) server(streamed)
