-- Pins all that changes how values print or how statements behave, whatever the database or role has set.
-- Settings that this version of Postgres lacks are passed over.
SELECT pg_catalog.set_config(name, value, false)
FROM (VALUES
  ('search_path', 'pg_catalog, pg_temp'),
  ('client_encoding', 'UTF8'),
  ('standard_conforming_strings', 'on'),
  ('quote_all_identifiers', 'off'),
  ('array_nulls', 'on'),
  ('TimeZone', 'UTC'),
  ('DateStyle', 'ISO, MDY'),
  ('IntervalStyle', 'postgres'),
  ('extra_float_digits', '3'),
  ('bytea_output', 'hex'),
  -- Rows that a policy would hide become an error.
  ('row_security', 'off'),
  ('default_transaction_isolation', 'read committed'),
  ('default_transaction_read_only', 'off'),
  ('default_transaction_deferrable', 'off'),
  ('transform_null_equals', 'off'),
  ('backslash_quote', 'safe_encoding'),
  ('xmloption', 'content'),
  ('exit_on_error', 'off'),
  -- A marker must reach the disk to be streamed, but need not wait for a standby.
  ('synchronous_commit', 'local'),
  ('jit', 'off'),
  ('max_parallel_workers_per_gather', '0'),
  ('plan_cache_mode', 'force_generic_plan'),
  ('statement_timeout', '0'),
  ('lock_timeout', '2s'),
  ('transaction_timeout', '0'),
  ('idle_session_timeout', '0'),
  ('idle_in_transaction_session_timeout', '0')
) wanted(name, value)
WHERE pg_catalog.current_setting(name, true) IS NOT NULL
