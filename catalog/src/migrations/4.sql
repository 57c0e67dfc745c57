INSERT INTO objects VALUES
    (10, json_object('Role', json_object('id', 10, 'name', 'admin', 'login', json('true'),
                                         'verifier', (SELECT verifier FROM passwords WHERE role = 'admin')))),
    (20, '{"Role":{"id":20,"name":"external_access"}}');
DROP TABLE passwords;

UPDATE objects
SET definition = json_set(definition, '$.' || (SELECT key FROM json_each(definition)) || '.access',
                          json(iif(id = 16384, '{"owner":10,"grants":[[0,"Usage"]]}', '{"owner":10,"grants":[]}')))
WHERE (SELECT key FROM json_each(definition)) IN ('Schema', 'Relation', 'Dataflow');
