CREATE OR REPLACE FUNCTION _lake.signed(notice jsonb) RETURNS bytea LANGUAGE plpgsql AS $function$
DECLARE
  key CONSTANT bytea := (SELECT key FROM _lake.signing_key);
  payload CONSTANT bytea := convert_to(jsonb_strip_nulls(notice || '{"format": 1}')::text, 'UTF8');
BEGIN
  RETURN sha256(key || sha256(key || int8send(txid_current() & 4294967295) || payload)) || payload;
END
$function$;

CREATE OR REPLACE FUNCTION _lake.describe(oid[]) RETURNS SETOF jsonb LANGUAGE plpgsql AS $function$
BEGIN
  RETURN QUERY
\i describe.sql
  ;
END
$function$;

-- The tables whose rows or names can have changed with these objects: a schema's tables, a parent's children,
-- and whatever uses a type, which may be another table's row type.
CREATE OR REPLACE FUNCTION _lake.affected(classes oid[], objects oid[]) RETURNS oid[] LANGUAGE plpgsql AS $function$
BEGIN
  RETURN ARRAY(
    WITH RECURSIVE changed(class, object) AS (
      SELECT * FROM unnest(classes, objects)
      UNION
      SELECT next.* FROM changed, LATERAL (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = class AND refobjid = object AND class IN ('pg_type'::regclass, 'pg_namespace'::regclass)
          AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
        UNION ALL
        SELECT 'pg_type'::regclass::oid, reltype FROM pg_class WHERE class = 'pg_class'::regclass AND oid = object
        UNION ALL
        SELECT class, inhrelid FROM pg_inherits WHERE class = 'pg_class'::regclass AND inhparent = object
      ) next
    )
    SELECT object FROM changed
    WHERE class = 'pg_class'::regclass
      AND (SELECT relkind IN ('r', 'p', 'f') AND relpersistence <> 't' FROM pg_class WHERE oid = object));
END
$function$;

-- Tells the mirror of a schema change, in the log, between the rows written before and after it.
-- It must never fail the statement: after an error it sends an empty message, and the mirror looks for itself.
CREATE OR REPLACE FUNCTION _lake.announce() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = postgres SET extra_float_digits = 3
SET bytea_output = hex SET quote_all_identifiers = off SET standard_conforming_strings = on
AS $function$
DECLARE
  tables oid[];
  created oid[];
  dropped oid[];
  mirrored oid[];
  context text;
  statement text;
  message bytea;
BEGIN
  BEGIN
    IF TG_EVENT = 'table_rewrite' THEN
      -- Only the statement's text tells a plain widening from one that computes new values.
      GET DIAGNOSTICS context = PG_CONTEXT;
      -- The context quotes what PL/pgSQL runs, but not what a SQL function does.
      statement := CASE WHEN context !~ '\n' THEN current_query() WHEN context ~ '^[^\n]*\nSQL statement "' THEN context END;
      message := _lake.signed(jsonb_build_object('rewrite', jsonb_build_object(
        'oid', pg_event_trigger_table_rewrite_oid()::int8,
        'hasExpression', pg_event_trigger_table_rewrite_reason() & 2 <> 0 AND current_setting('server_version_num')::int >= 180000,
        'hasUsing', pg_event_trigger_table_rewrite_reason() & 4 <> 0 AND coalesce(statement ~* '\musing\M', true),
        'statement', CASE WHEN context !~ '\n' AND length(statement) < 1000000 AND statement ~* '\musing\M'
                          THEN statement END)));
    ELSE
      IF TG_EVENT = 'ddl_command_end' THEN
        SELECT _lake.affected(array_agg(classid), array_agg(objid)),
               array_agg(objid) FILTER (WHERE command_tag = 'CREATE TABLE')
        INTO tables, created
        FROM pg_event_trigger_ddl_commands() WHERE classid <> 'pg_publication'::regclass;
        IF TG_TAG IN ('CREATE PUBLICATION', 'ALTER PUBLICATION') AND current_query() !~ '^\w+ PUBLICATION "lake[_ ]' THEN
          -- Another consumer's column list must not meet a FULL that is Lake's.
          PERFORM _lake.fit_identities(ARRAY(
            SELECT split_part(relname, '_', 2)::oid FROM pg_class
            WHERE relnamespace = '_lake'::regnamespace AND relname LIKE 'identity%'));
        END IF;
        IF TG_TAG = 'ALTER PUBLICATION' THEN
          -- A narrowing leaves no trace once it is put right, so an empty view remembers it. An entry for a partition
          -- does not even alter the publication's own row, as the mirror needs.
          FOR statement IN
            SELECT format('CREATE OR REPLACE VIEW _lake.narrowed_%s AS SELECT', p.oid)
            FROM pg_publication p WHERE pubname ~ '^lake_.*_[0-9a-f]{8}$' AND NOT
\i publishes-all.sql
            UNION ALL
            SELECT format('CREATE OR REPLACE VIEW _lake.narrowed_%s AS SELECT; '
                          'ALTER PUBLICATION %I SET (publish_via_partition_root = false)', p.oid, pubname)
            FROM pg_event_trigger_ddl_commands() JOIN pg_publication_rel member ON member.oid = objid
            JOIN pg_publication p ON p.oid = prpubid JOIN pg_class c ON c.oid = prrelid
            WHERE classid = 'pg_publication_rel'::regclass AND relispartition AND pubname ~ '^lake_.*_[0-9a-f]{8}$'
          LOOP
            EXECUTE statement;
          END LOOP;
        END IF;
      ELSE
        SELECT _lake.affected(array_agg('pg_class'::regclass::oid), array_agg(CASE object_type
                 WHEN 'table constraint' THEN (
                   SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE nspname = address_names[1]::name AND relname = address_names[2]::name)
                 ELSE objid END))
               -- A dropped index no longer names its table, which may have used it as its identity.
               || CASE WHEN bool_or(object_type = 'index' AND (original OR normal)) THEN ARRAY(
                    SELECT oid FROM pg_class c WHERE relreplident = 'i'
                      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisreplident)) END,
               array_agg(objid) FILTER (WHERE object_type IN ('table', 'foreign table'))
        INTO tables, dropped
        FROM pg_event_trigger_dropped_objects()
        WHERE NOT is_temporary AND (classid = 'pg_class'::regclass OR object_type = 'table constraint');
      END IF;
      IF cardinality(tables) = 0 AND dropped IS NULL THEN
        RETURN;
      END IF;

      mirrored := ARRAY(
        SELECT DISTINCT prrelid FROM unnest(tables) t, LATERAL (
          SELECT * FROM pg_publication_rel WHERE prrelid = ANY (ARRAY[t, pg_partition_root(t)::oid]) OFFSET 0) member
        WHERE (SELECT pubname ~ '^lake_.*_[0-9a-f]{8}$' FROM pg_publication WHERE oid = prpubid));
      message := _lake.signed(jsonb_build_object(
        'shapes', (SELECT jsonb_agg(shape) FROM _lake.describe(mirrored) shape),
        'created', created::int8[],
        'dropped', dropped::int8[],
        -- An old snapshot shows catalog rows that another transaction has replaced since.
        'stale', CASE WHEN current_setting('transaction_isolation') <> 'read committed' THEN
          EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables || mirrored) AND xmax <> '0'::xid)
          OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = ANY (tables || mirrored) AND xmax <> '0'::xid) END));
    END IF;
  EXCEPTION WHEN OTHERS THEN
    message := '';
  END;

  -- A message is ordered by where it ends, so it ties with a row of another subtransaction right behind it.
  -- Hence it is sent outside the block above, and padding follows.
  PERFORM pg_logical_emit_message(true, 'lake.notice', coalesce(message, ''::bytea));
  PERFORM pg_logical_emit_message(true, 'lake.padding', ''::bytea);

  IF cardinality(tables) > 0 THEN
    BEGIN
      PERFORM _lake.fit_identities(tables);
    EXCEPTION WHEN OTHERS THEN
      RAISE WARNING 'Lake could not set a replica identity: %', SQLERRM;
    END;
  END IF;
END
$function$;
REVOKE ALL ON FUNCTION _lake.signed, _lake.describe, _lake.affected, _lake.announce FROM PUBLIC;
