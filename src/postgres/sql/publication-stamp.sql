-- The stamp of the publication p, as `mayHaveNarrowed` in publication.ts reads it.
concat_ws(':', p.oid, p.xmin::text, (
  SELECT string_agg(xmin::text, ' ' ORDER BY evtname) FROM pg_event_trigger
  WHERE evtname IN ('lake_ddl', 'lake_drop', 'lake_rewrite') AND evtenabled = 'A'
  HAVING count(*) = 3 AND obj_description(to_regnamespace('_lake'), 'pg_namespace') !~ 'format 1\.'
    AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('_lake') AND relname = ('narrowed_' || p.oid)::name)
    AND
\i publishes-all.sql
))
