postgresql_role:
  config: {name: <name>, login: true, connection_limit: 3, search_path: [one, two, three], roles: [<role>]}
  edit: {connection_limit: 5, search_path: [one, three]}
  remove: {roles: null}
postgresql_database:
  config: {name: <name>, connection_limit: 3}
  edit: {connection_limit: 5}
  remove: {connection_limit: null}
  force: {encoding: SQL_ASCII}
postgresql_schema:
  config: {name: <name>, owner: postgres, drop_cascade: true}
  edit: {owner: <role>}
  remove: {drop_cascade: null}
  force: {database: template1}
postgresql_grant:
  config: {database: postgres, role: <role>, schema: <schema>, object_type: schema, privileges: [USAGE], with_grant_option: true}
  edit: {privileges: [USAGE, CREATE]}
  remove: {with_grant_option: null}
postgresql_function:
  config:
    name: <name>
    arg: [{name: one, type: integer}, {name: two, type: integer}]
    returns: integer
    language: plpgsql
    body: BEGIN RETURN 1; END;
    strict: true
  edit: {body: BEGIN RETURN 2; END;}
  remove: {strict: null}
  force: {arg: [{name: one, type: integer}, {name: two, type: text}]}
