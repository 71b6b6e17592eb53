-- Ends the sessions that began after this one, and that hold a lock on what a rehearsal has to drop or put back.
SELECT pg_terminate_backend(pid, 2000)
FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend'
  AND backend_start > (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())
  AND pid IN (
    SELECT pid FROM pg_locks JOIN pg_class own ON relation::text IN (own.oid::text, split_part(own.relname, '_', 2))
    WHERE own.relnamespace = to_regnamespace('_lake'))
