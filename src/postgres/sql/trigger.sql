-- Any role can write a message into the log, so Lake believes only signed ones. A materialized view is never streamed.
CREATE MATERIALIZED VIEW _lake.signing_key AS
SELECT pg_catalog.sha256(pg_catalog.uuid_send(pg_catalog.gen_random_uuid())
                         OPERATOR(pg_catalog.||) pg_catalog.uuid_send(pg_catalog.gen_random_uuid())) AS key;
DO $$
DECLARE
  grantee text;
BEGIN
  -- Default privileges may have handed the key out.
  FOR grantee IN
    SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
    FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl) acl
    WHERE oid = '_lake.signing_key'::regclass AND acl.grantee <> relowner
  LOOP
    EXECUTE 'REVOKE ALL ON _lake.signing_key FROM ' || grantee;
  END LOOP;
END $$;

\i trigger-functions.sql

CREATE EVENT TRIGGER lake_ddl ON ddl_command_end EXECUTE FUNCTION _lake.announce();
CREATE EVENT TRIGGER lake_drop ON sql_drop EXECUTE FUNCTION _lake.announce();
CREATE EVENT TRIGGER lake_rewrite ON table_rewrite EXECUTE FUNCTION _lake.announce();
ALTER EVENT TRIGGER lake_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER lake_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER lake_rewrite ENABLE ALWAYS;
