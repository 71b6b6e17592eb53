-- A Probe (see probe.ts) for the publication $1. The clock is read first, so all that committed before it is in the log.
SELECT (extract(epoch FROM statement_timestamp()) * 1000)::float8 AS "atMs",
       pg_current_wal_flush_lsn()::text AS position,
       (SELECT
\i publication-stamp.sql
        FROM pg_publication p WHERE pubname = $1) AS "publicationStamp",
       concat_ws(' ',
         (SELECT count(*) || ':' || sum(member.oid::int8)
          FROM pg_publication_rel member JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1),
         (SELECT string_agg(xmin::text, ' ' ORDER BY evtname) FROM pg_event_trigger
          WHERE evtname IN ('lake_ddl', 'lake_drop', 'lake_rewrite'))) AS "captureStamp"
