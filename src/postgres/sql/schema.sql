CREATE SCHEMA IF NOT EXISTS _lake;
-- What runs with this role's rights must not be another role's to replace.
ALTER SCHEMA _lake OWNER TO CURRENT_USER;
REVOKE ALL ON SCHEMA _lake FROM PUBLIC;
DROP FUNCTION IF EXISTS _lake.fit_identities, _lake.describe, _lake.affected, _lake.signed, _lake.announce CASCADE;
DROP MATERIALIZED VIEW IF EXISTS _lake.signing_key;

\i identities.sql
