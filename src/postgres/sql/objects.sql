SELECT coalesce(substring(obj_description(n.oid, 'pg_namespace') FROM '^Objects of Lake, format (\d{1,9})')::int, 0) AS format,
       pg_has_role(nspowner, 'USAGE') AS owned,
       (SELECT count(*) = 3 FROM pg_event_trigger WHERE evtname IN ('lake_ddl', 'lake_drop', 'lake_rewrite')) AS "hasTriggers",
       (SELECT count(*) = 3 FROM pg_event_trigger
        WHERE evtname IN ('lake_ddl', 'lake_drop', 'lake_rewrite') AND evtenabled = 'A') AS "triggersOn",
       has_schema_privilege(n.oid, 'USAGE')
         AND EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'fit_identities'
                       AND has_function_privilege(oid, 'EXECUTE')) AS usable,
       EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'signing_key'
                 AND has_table_privilege(oid, 'SELECT')) AS "keyReadable",
       -- A dump of the schema alone leaves it so.
       EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'signing_key' AND NOT relispopulated) AS "keyEmpty"
FROM pg_namespace n WHERE nspname = '_lake'
