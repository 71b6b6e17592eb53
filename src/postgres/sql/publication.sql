-- A Publication (see publication.ts) by the name $1. Older versions lack the columns read through JSON.
SELECT
\i publication-stamp.sql
       AS stamp,
\i publishes-all.sql
         -- A partition's own entry outranks its table's, and leaves that one as it was.
         AND NOT EXISTS (SELECT FROM pg_publication_rel member JOIN pg_class c ON c.oid = prrelid
                         WHERE prpubid = p.oid AND relispartition
                           AND jsonb_strip_nulls(to_jsonb(member)) ?| '{prqual,prattrs}') AS "isComplete",
       pg_has_role(pubowner, 'USAGE') AS "isOwned"
FROM pg_publication p WHERE pubname = $1
