-- Undoes rehearsal.sql, or what a migration has left of it.
DO $$
DECLARE
  existing record;
BEGIN
  IF to_regclass('_lake.rehearsed') IS NOT NULL THEN
    DROP SCHEMA _lake CASCADE;
  END IF;
  IF to_regnamespace('_lake_set_aside') IS NOT NULL THEN
    ALTER SCHEMA _lake_set_aside RENAME TO _lake;
  END IF;
  FOR existing IN SELECT evtname FROM pg_event_trigger WHERE evtname ~ '^lake_(ddl|drop|rewrite)_set_aside_.$'
  LOOP
    EXECUTE format('ALTER EVENT TRIGGER %1$I RENAME TO %2$I; ALTER EVENT TRIGGER %2$I %3$s',
                   existing.evtname, split_part(existing.evtname, '_set_aside_', 1),
                   CASE right(existing.evtname, 1) WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA'
                                                WHEN 'O' THEN 'ENABLE' ELSE 'DISABLE' END);
  END LOOP;
END $$;
