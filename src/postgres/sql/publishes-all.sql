-- Whether the options of the publication p let every change through. Older versions lack the column read through JSON.
(p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot AND NOT p.puballtables
 AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's')
