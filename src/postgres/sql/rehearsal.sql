-- A dump of a mirrored database brings Lake's objects along, of whatever release. They are set aside meanwhile.
DO $$
DECLARE
  existing record;
BEGIN
  FOR existing IN SELECT evtname, evtenabled FROM pg_event_trigger WHERE evtname IN ('lake_ddl', 'lake_drop', 'lake_rewrite')
  LOOP
    EXECUTE format('ALTER EVENT TRIGGER %1$I DISABLE; ALTER EVENT TRIGGER %1$I RENAME TO %2$I',
                   existing.evtname, format('%s_set_aside_%s', existing.evtname, existing.evtenabled));
  END LOOP;
  IF to_regnamespace('_lake') IS NOT NULL THEN
    ALTER SCHEMA _lake RENAME TO _lake_set_aside;
  END IF;
END $$;

\i schema.sql

-- The log's position gives the order, since a sequence would change what lastval() gives the migration.
CREATE TABLE _lake.rehearsed (position pg_lsn, xid int8, at timestamptz, content bytea);

CREATE FUNCTION _lake.pg_logical_emit_message(transactional bool, prefix text, content bytea) RETURNS void
LANGUAGE sql AS $function$
  INSERT INTO _lake.rehearsed
  SELECT pg_current_wal_insert_lsn(), txid_current() & 4294967295, clock_timestamp(), content WHERE prefix = 'lake.notice'
$function$;
