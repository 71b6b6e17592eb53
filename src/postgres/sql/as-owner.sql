-- Runs evaluate-each.sql with its owner's rights. It also fetches the results, since a cursor's query runs only then.
CREATE FUNCTION pg_temp.lake_as_owner(block text, OUT texts bytea, OUT states text[])
LANGUAGE plpgsql SECURITY DEFINER AS $function$
BEGIN
  EXECUTE block;
  EXECUTE 'FETCH lake_results' INTO texts, states;
END
$function$
