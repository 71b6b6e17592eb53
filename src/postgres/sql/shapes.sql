-- As bytes, since one that is not UTF-8 in a comment or a default would otherwise fail the query for every table.
SELECT convert_to(shape::text, CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name) AS json
FROM (
\i describe.sql
) shapes
