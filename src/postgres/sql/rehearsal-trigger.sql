\i trigger.sql

-- It is the mirror's own trigger. It only finds rehearsal.sql's function in place of the one that writes to the log.
ALTER FUNCTION _lake.announce SET search_path = _lake, pg_catalog, pg_temp;
