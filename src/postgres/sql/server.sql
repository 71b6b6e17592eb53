SELECT current_setting('server_version_num')::int AS version,
       (SELECT system_identifier FROM pg_control_system()) || '/' || d.oid AS identity,
       current_user::text AS role,
       datname AS database,
       pg_encoding_to_char(encoding) AS encoding,
       pg_is_in_recovery() AS "isReplica",
       current_setting('wal_level') AS "walLevel",
       current_setting('max_replication_slots')::int - (SELECT count(*)::int FROM pg_replication_slots) AS "freeSlots",
       nullif((SELECT setting::float8 FROM pg_settings WHERE name = 'max_slot_wal_keep_size'), -1) * 1048576 AS "slotLimitBytes",
       (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user AND NOT rolsuper) AS "connectionLimit",
       has_database_privilege(d.oid, 'CREATE') AS "mayCreate"
FROM pg_database d WHERE datname = current_database()
