-- Sessions that may be restoring a dump into this database: pg_restore, and a psql that is busy. Another role's session
-- shows its name and its transaction, but not its state.
SELECT coalesce(array_agg(pid), '{}') FROM pg_stat_activity
WHERE datname = current_database() AND (application_name = 'pg_restore' OR application_name = 'psql' AND pid = ANY (coalesce($1::int[], ARRAY[pid]))
  AND (backend_xid IS NOT NULL OR state_change > clock_timestamp() - interval '1 second'))
