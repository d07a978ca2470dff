# The differences that cause no update, by type and top-level field. `src/kinds/changes.rs`
# describes each rule.

# AWS applies minor upgrades by itself, and refuses a downgrade.
aws_db_instance:
  engine_version: {rule: noUpgrade}
aws_rds_cluster:
  engine_version: {rule: noUpgrade}

# AWS keeps a parameter's `apply_method` unless its value changes too.
aws_db_parameter_group: &parameters
  parameter: {rule: sameItems, by: [name, value]}
aws_docdb_cluster_parameter_group: *parameters
aws_neptune_cluster_parameter_group: *parameters
aws_neptune_parameter_group: *parameters
aws_rds_cluster_parameter_group: *parameters

# AWS fills in what these items leave out.
aws_networkfirewall_firewall:
  subnet_mapping: {rule: sameItems, by: [subnet_id]}
aws_route53_resolver_endpoint:
  ip_address: {rule: sameItems, by: [subnet_id], ifSet: [ip, ipv6]}
aws_secretsmanager_secret:
  replica: {rule: sameItems, by: [region], ifSet: [kms_key_id]}

# AWS gives a version to a policy that has none.
aws_sns_topic:
  policy: {rule: samePolicy}
aws_sqs_queue:
  policy: {rule: samePolicy}

# AWS shows an action's target group both as `target_group_arn` and in `forward`.
aws_lb_listener:
  default_action: {rule: sameTargetGroup}
aws_lb_listener_rule:
  action: {rule: sameTargetGroup}

# A task definition reads back as `family:revision`, also if it was given as an ARN.
aws_ecs_service:
  task_definition: {rule: sameAsArn}

# AWS refuses to change a table's time to live without the attribute's name.
aws_dynamodb_table:
  ttl: {rule: lacks, member: attribute_name}
