SELECT coalesce(array_agg(leaf_oid::int8::float8), '{}') FROM unnest($1::oid[]) leaf_oid WHERE
\i narrowed.sql
