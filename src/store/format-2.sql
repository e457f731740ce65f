-- Planning was known only from a notice to the model.
UPDATE events
SET body = json_object(
    'type', 'plan_requested',
    'then', substr(body ->> 'text', length('Propose a plan. If the user accepts it, the mode will be ') + 1),
    'seq', seq,
    'at', body ->> 'at'
)
WHERE body GLOB '{"type":"told","text":"Propose a plan. If the user accepts it, the mode will be *';

UPDATE runs SET summary = json_set(summary, '$.unfinished', NULL, '$.unclear', json_array());
