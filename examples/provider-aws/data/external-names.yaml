# How the Go provider's external names relate to Terraform's IDs, for each type where its source
# takes more than one of upjet's standard constructors to say so. An entry replaces the type's
# `externalName` in provider.yaml.
#
#   argument  The user chooses the name, and it fills this argument. Without it, the name comes
#             from the resource.
#   prefix    Goes before the name in the argument and the ID, unless the name has it already.
#   id        The ID to look for, given a name. By default it is the name.
#   unnamed   The ID to look for when the object has no name yet. By default nothing is looked for.
#   name      The name, given the resource's state. By default it is the ID.
#   after     Only what follows the last occurrence of this text is the name.
#
# In a pattern, {NAME} is the external name and {field} is an argument or attribute. <account> and
# <partition> are those of the provider config. Of several patterns, the first whose fields all have
# values counts.

# The user chooses the name, and the ID is an ARN.
aws_appflow_flow:
  argument: name
  id: ["arn:<partition>:appflow:{region}:<account>:flow/{NAME}"]
  after: "/"
aws_batch_job_queue:
  argument: name
  id: ["arn:<partition>:batch:{region}:<account>:job-queue/{NAME}"]
  after: "/"
aws_batch_scheduling_policy:
  argument: name
  id: ["arn:<partition>:batch:{region}:<account>:scheduling-policy/{NAME}"]
  after: "/"
aws_cloudtrail:
  argument: name
  id: ["arn:<partition>:cloudtrail:{region}:<account>:trail/{NAME}"]
  after: "/"
aws_codebuild_project:
  argument: name
  id: ["arn:<partition>:codebuild:{region}:<account>:project/{NAME}"]
  after: "/"
aws_codebuild_report_group:
  argument: name
  id: ["arn:<partition>:codebuild:{region}:<account>:report-group/{NAME}"]
  after: "/"
aws_codepipeline_webhook:
  argument: name
  id: ["arn:<partition>:codepipeline:{region}:<account>:webhook:{NAME}"]
  after: ":"
aws_ecs_capacity_provider:
  argument: name
  id: ["arn:<partition>:ecs:{region}:<account>:capacity-provider/{NAME}"]
  after: "/"
aws_ecs_cluster:
  argument: name
  id: ["arn:<partition>:ecs:{region}:<account>:cluster/{NAME}"]
  after: "/"
aws_ecs_service:
  argument: name
  id:
    - "arn:<partition>:ecs:{region}:<account>:service/{cluster}/{NAME}"
    - "arn:<partition>:ecs:{region}:<account>:service/default/{NAME}"
  after: "/"
aws_elasticsearch_domain:
  argument: domain_name
  id: ["arn:<partition>:es:{region}:<account>:domain/{NAME}"]
  after: "/"
aws_evidently_segment:
  argument: name
  id: ["arn:<partition>:evidently:{region}:<account>:segment/{NAME}"]
  after: "/"
aws_glue_registry:
  argument: registry_name
  id: ["arn:<partition>:glue:{region}:<account>:registry/{NAME}"]
  after: "/"
aws_iam_policy:
  argument: name
  id:
    - "arn:<partition>:iam::<account>:policy{path}{NAME}"
    - "arn:<partition>:iam::<account>:policy/{NAME}"
  after: "/"
aws_iam_saml_provider:
  argument: name
  id: ["arn:<partition>:iam::<account>:saml-provider/{NAME}"]
  after: "/"
aws_kinesis_analytics_application:
  argument: name
  id: ["arn:<partition>:kinesisanalytics:{region}:<account>:application/{NAME}"]
  after: "/"
aws_kinesis_stream:
  argument: name
  id: ["arn:<partition>:kinesis:{region}:<account>:stream/{NAME}"]
  after: "/"
aws_kinesisanalyticsv2_application:
  argument: name
  id: ["arn:<partition>:kinesisanalytics:{region}:<account>:application/{NAME}"]
  after: "/"
aws_lambda_alias:
  argument: name
  id: ["arn:<partition>:lambda:{region}:<account>:function:{function_name}:{NAME}"]
  after: ":"
aws_networkfirewall_firewall_policy:
  argument: name
  id: ["arn:<partition>:network-firewall:{region}:<account>:firewall-policy/{NAME}"]
  after: "/"
aws_prometheus_rule_group_namespace:
  argument: name
  id: ["arn:<partition>:aps:{region}:<account>:rulegroupsnamespace/{workspace_id}/{NAME}"]
  after: "/"
aws_securityhub_action_target:
  argument: identifier
  id: ["arn:<partition>:securityhub:{region}:<account>:action/custom/{NAME}"]
  after: "/"
aws_sfn_activity:
  argument: name
  id: ["arn:<partition>:states:{region}:<account>:activity:{NAME}"]
  after: ":"
aws_sfn_state_machine:
  argument: name
  id: ["arn:<partition>:states:{region}:<account>:stateMachine:{NAME}"]
  after: ":"
aws_sns_platform_application:
  argument: name
  id:
    - "arn:<partition>:sns:{region}:<account>:app/{platform}/{NAME}"
    - "arn:<partition>:sns:{region}:<account>:app/GCM/{NAME}"
  after: "/"
aws_sns_topic:
  argument: name
  id: ["arn:<partition>:sns:{region}:<account>:{NAME}"]
  after: ":"

# The user chooses the name, and the ID joins it with something else.
aws_budgets_budget:
  argument: name
  id:
    - "{account_id}:{NAME}"
    - "<account>:{NAME}"
  after: ":"
aws_cloudwatch_event_rule:
  argument: name
  id:
    - "{event_bus_name}/{NAME}"
    - "{NAME}"
  after: "/"
aws_eks_fargate_profile:
  argument: fargate_profile_name
  id: ["{cluster_name}:{NAME}"]
  after: ":"
aws_eks_identity_provider_config:
  argument: oidc.identity_provider_config_name
  id: ["{cluster_name}:{NAME}"]
  after: ":"
aws_kinesisanalyticsv2_application_snapshot:
  argument: snapshot_name
  id: ["{application_name}/{NAME}"]
  after: "/"
aws_lex_bot_alias:
  argument: name
  id: ["{bot_name}:{NAME}"]
  after: ":"
aws_neptune_cluster_endpoint:
  argument: cluster_endpoint_identifier
  id: ["{cluster_identifier}:{NAME}"]
  after: ":"
aws_transfer_user:
  argument: user_name
  id: ["{server_id}/{NAME}"]
  after: "/"
aws_kms_alias:
  argument: name
  prefix: "alias/"
aws_opensearchserverless_security_config:
  argument: name
  id: ["{type}/<account>/{NAME}"]
  after: "/"

# The user chooses the name, and the type has no ID.
aws_bedrockagentcore_api_key_credential_provider:
  argument: name
  name: ["{name}"]
aws_bedrockagentcore_oauth2_credential_provider:
  argument: name
  name: ["{name}"]
aws_bedrockagentcore_workload_identity:
  argument: name
  name: ["{name}"]

# The name is the last part of the ID, and repeats an argument.
aws_codeartifact_domain:
  id: ["arn:<partition>:codeartifact:{region}:<account>:domain/{NAME}"]
  unnamed: "arn:<partition>:codeartifact:{region}:<account>:domain/{domain}"
  after: "/"
aws_codeartifact_repository:
  id: ["arn:<partition>:codeartifact:{region}:<account>:repository/{domain}/{NAME}"]
  unnamed: "arn:<partition>:codeartifact:{region}:<account>:repository/{domain}/{repository}"
  after: "/"
aws_networkfirewall_rule_group:
  id: ["arn:<partition>:network-firewall:{region}:<account>:{type|ToLower}-rulegroup/{NAME}"]
  unnamed: "arn:<partition>:network-firewall:{region}:<account>:{type|ToLower}-rulegroup/{name}"
  after: "/"
aws_ssoadmin_permissions_boundary_attachment:
  id: ["{permission_set_arn},{instance_arn}"]
  unnamed: "{permission_set_arn},{instance_arn}"
  name: ["{permission_set_arn}"]
  after: "/"

# The name is the last part of the ID, and AWS assigns it.
aws_appsync_api_key:
  id: ["{api_id}:{NAME}"]
  after: ":"
aws_cloudformation_stack:
  id: ["arn:<partition>:cloudformation:{region}:<account>:stack/{name}/{NAME}"]
  after: "/"
aws_identitystore_group:
  id: ["{identity_store_id}/{NAME}"]
  after: "/"
aws_identitystore_group_membership:
  id: ["{identity_store_id}/{NAME}"]
  after: "/"
aws_identitystore_user:
  id: ["{identity_store_id}/{NAME}"]
  after: "/"
aws_iot_topic_rule_destination:
  id: ["arn:<partition>:iot:{region}:<account>:ruledestination/vpc/{NAME}"]
  after: "/"
aws_mskconnect_connector:
  id: ["arn:<partition>:kafkaconnect:{region}:<account>:connector/{name}/{NAME}"]
  after: "/"
aws_mskconnect_custom_plugin:
  id: ["arn:<partition>:kafkaconnect:{region}:<account>:custom-plugin/{name}/{NAME}"]
  after: "/"
aws_mskconnect_worker_configuration:
  id: ["arn:<partition>:kafkaconnect:{region}:<account>:worker-configuration/{name}/{NAME}"]
  after: "/"
aws_networkmonitor_probe:
  id: ["{monitor_name},{NAME}"]
  after: ","

# The name joins arguments. It is what the importer takes, and not the ID in the state.
aws_api_gateway_gateway_response:
  unnamed: "{rest_api_id}/{response_type}"
  name: ["{rest_api_id}/{response_type}"]
aws_api_gateway_integration:
  unnamed: "{rest_api_id}/{resource_id}/{http_method}"
  name: ["{rest_api_id}/{resource_id}/{http_method}"]
aws_api_gateway_integration_response:
  unnamed: "{rest_api_id}/{resource_id}/{http_method}/{status_code}"
  name: ["{rest_api_id}/{resource_id}/{http_method}/{status_code}"]
aws_api_gateway_method:
  unnamed: "{rest_api_id}/{resource_id}/{http_method}"
  name: ["{rest_api_id}/{resource_id}/{http_method}"]
aws_api_gateway_method_response:
  unnamed: "{rest_api_id}/{resource_id}/{http_method}/{status_code}"
  name: ["{rest_api_id}/{resource_id}/{http_method}/{status_code}"]
aws_api_gateway_method_settings:
  unnamed: "{rest_api_id}/{stage_name}/{method_path}"
  name: ["{rest_api_id}/{stage_name}/{method_path}"]
aws_api_gateway_stage:
  unnamed: "{rest_api_id}/{stage_name}"
  name: ["{rest_api_id}/{stage_name}"]
aws_eks_capability:
  unnamed: "{cluster_name},{capability_name}"
  name: ["{cluster_name},{capability_name}"]
aws_s3_bucket_abac:
  unnamed: "{bucket}"
  name: ["{bucket}"]
aws_s3_bucket_lifecycle_configuration:
  unnamed: "{bucket}"
  name: ["{bucket}"]
aws_vpc_endpoint_route_table_association:
  unnamed: "{vpc_endpoint_id}/{route_table_id}"
  name: ["{vpc_endpoint_id}/{route_table_id}"]
aws_vpc_endpoint_subnet_association:
  unnamed: "{vpc_endpoint_id}/{subnet_id}"
  name: ["{vpc_endpoint_id}/{subnet_id}"]

# The name is made of attributes other than the ID.
aws_bedrock_guardrail:
  name: ["{guardrail_id},{version}"]
aws_bedrockagentcore_agent_runtime_endpoint:
  id: ["{agent_runtime_id},{name}"]
  unnamed: "{agent_runtime_id},{name}"
  name: ["{agent_runtime_id}:{name}"]
aws_bedrockagentcore_resource_policy:
  name: ["{resource_arn}"]
aws_bedrockagentcore_token_vault_cmk:
  name: ["{token_vault_id}"]
aws_dsql_cluster_peering:
  name: ["{identifier}"]
aws_ecr_repository_creation_template:
  unnamed: "{prefix}"
  name: ["{prefix}"]
aws_eks_pod_identity_association:
  id: ["{cluster_name},{NAME}"]
  name:
    - "{association_id}"
    - "{id}"
aws_lambda_runtime_management_config:
  id:
    - "{function_name},{qualifier}"
    - "{function_name}"
  name:
    - "{function_name},{qualifier}"
    - "{function_name},$LATEST"
aws_rds_instance_state:
  name: ["{identifier}"]
aws_s3vectors_index:
  name: ["{index_arn}"]
aws_s3vectors_vector_bucket:
  name: ["{vector_bucket_arn}"]
aws_s3vectors_vector_bucket_policy:
  name: ["{vector_bucket_arn}"]
aws_wafv2_web_acl_rule_group_association:
  name:
    - "{web_acl_arn},{rule_name},custom,{rule_group_reference.arn}"
    - "{web_acl_arn},{rule_name},managed,{managed_rule_group.vendor_name}:{managed_rule_group.name}:{managed_rule_group.version}"
    - "{web_acl_arn},{rule_name},managed,{managed_rule_group.vendor_name}:{managed_rule_group.name}"

# The name is the ID, which follows from required arguments.
aws_api_gateway_documentation_version:
  unnamed: "{rest_api_id}/{version}"
aws_api_gateway_rest_api_policy:
  unnamed: "{rest_api_id}"
aws_ec2_managed_prefix_list_entry:
  unnamed: "{prefix_list_id},{cidr}"
aws_ec2_transit_gateway_prefix_list_reference:
  unnamed: "{transit_gateway_route_table_id}_{prefix_list_id}"
aws_ec2_transit_gateway_route:
  unnamed: "{transit_gateway_route_table_id}_{destination_cidr_block}"
aws_ec2_transit_gateway_route_table_association:
  unnamed: "{transit_gateway_route_table_id}_{transit_gateway_attachment_id}"
aws_ec2_transit_gateway_route_table_propagation:
  unnamed: "{transit_gateway_route_table_id}_{transit_gateway_attachment_id}"
aws_eks_access_entry:
  unnamed: "{cluster_name}:{principal_arn}"
aws_eks_access_policy_association:
  unnamed: "{cluster_name}#{principal_arn}#{policy_arn}"
aws_eks_addon:
  unnamed: "{cluster_name}:{addon_name}"
aws_glacier_vault_lock:
  unnamed: "{vault_name}"
aws_grafana_license_association:
  unnamed: "{workspace_id}"
aws_grafana_workspace_saml_configuration:
  unnamed: "{workspace_id}"
aws_iot_thing_group_membership:
  unnamed: "{thing_group_name}/{thing_name}"
aws_iot_thing_type:
  unnamed: "{name}"
aws_keyspaces_table:
  unnamed: "{keyspace_name}/{table_name}"
aws_licensemanager_association:
  unnamed: "{resource_arn},{license_configuration_arn}"
aws_macie2_invitation_accepter:
  unnamed: "{administrator_account_id}"
aws_macie2_member:
  unnamed: "{account_id}"
aws_media_store_container_policy:
  unnamed: "{container_name}"
aws_organizations_delegated_administrator:
  unnamed: "{account_id}/{service_principal}"
aws_organizations_policy_attachment:
  unnamed: "{target_id}:{policy_id}"
aws_pinpoint_sms_channel:
  unnamed: "{application_id}"
aws_ram_principal_association:
  unnamed: "{resource_share_arn},{principal}"
aws_ram_resource_association:
  unnamed: "{resource_share_arn},{resource_arn}"
aws_rds_cluster_role_association:
  unnamed: "{db_cluster_identifier},{role_arn}"
aws_route53_vpc_association_authorization:
  unnamed: "{zone_id}:{vpc_id}"
aws_route53_zone_association:
  unnamed: "{zone_id}:{vpc_id}"
aws_s3_bucket_analytics_configuration:
  unnamed: "{bucket}:{name}"
aws_s3_bucket_intelligent_tiering_configuration:
  unnamed: "{bucket}:{name}"
aws_s3_bucket_inventory:
  unnamed: "{bucket}:{name}"
aws_s3_bucket_metric:
  unnamed: "{bucket}:{name}"
aws_s3_object:
  unnamed: "{bucket}/{key}"
aws_schemas_schema:
  unnamed: "{name}/{registry_name}"
aws_securityhub_member:
  unnamed: "{account_id}"
aws_servicecatalog_tag_option_resource_association:
  unnamed: "{tag_option_id}:{resource_id}"
aws_servicequotas_service_quota:
  unnamed: "{service_code}/{quota_code}"
aws_sns_topic_policy:
  unnamed: "{arn}"

# The name is the ID, which follows from arguments. The name is not used to find the resource: Go
# writes the object's own name there until it has created one, or a form that the importer refuses.
aws_codeartifact_domain_permissions_policy:
  id: ["arn:<partition>:codeartifact:{region}:<account>:domain/{domain}"]
  unnamed: "arn:<partition>:codeartifact:{region}:<account>:domain/{domain}"
aws_codeartifact_repository_permissions_policy:
  id: ["arn:<partition>:codeartifact:{region}:<account>:repository/{domain}/{repository}"]
  unnamed: "arn:<partition>:codeartifact:{region}:<account>:repository/{domain}/{repository}"
aws_networkmanager_customer_gateway_association:
  id: ["{global_network_id},{customer_gateway_arn}"]
  unnamed: "{global_network_id},{customer_gateway_arn}"
aws_networkmanager_transit_gateway_connect_peer_association:
  id: ["{global_network_id},{transit_gateway_connect_peer_arn}"]
  unnamed: "{global_network_id},{transit_gateway_connect_peer_arn}"
aws_cloudwatch_event_target:
  id:
    - "{event_bus_name}/{rule}/{target_id}"
    - "{rule}/{target_id}"
aws_connect_bot_association:
  id: ["{instance_id}:{lex_bot.name}:{lex_bot.lex_region}"]
aws_route:
  id:
    - "{route_table_id}_{destination_cidr_block}"
    - "{route_table_id}_{destination_ipv6_cidr_block}"
    - "{route_table_id}_{destination_prefix_list_id}"
aws_ssoadmin_customer_managed_policy_attachment:
  id:
    - "{customer_managed_policy_reference.name},{customer_managed_policy_reference.path},{permission_set_arn},{instance_arn}"
    - "{customer_managed_policy_reference.name},/,{permission_set_arn},{instance_arn}"

# The name is the ID, and a new object creates without looking. Go looks for a made-up ID first, or
# for one with optional arguments in it.
aws_api_gateway_account: {}
aws_appconfig_environment: {}
aws_bedrock_inference_profile: {}
aws_bedrockagent_agent: {}
aws_bedrockagentcore_memory: {}
aws_cloudfront_vpc_origin: {}
aws_cloudwatch_event_permission: {}
aws_cognito_user_pool_client: {}
aws_ec2_capacity_block_reservation: {}
aws_guardduty_malware_protection_plan: {}
aws_iam_user_group_membership: {}
aws_lambda_function_url: {}
aws_mq_user: {}
aws_opensearchserverless_collection: {}
aws_opensearchserverless_collection_group: {}
aws_opensearchserverless_vpc_endpoint: {}
aws_prometheus_scraper: {}
aws_quicksight_group: {}
aws_route53profiles_association: {}
aws_route53profiles_profile: {}
aws_route53profiles_resource_association: {}
aws_securityhub_product_subscription: {}
aws_securityhub_standards_subscription: {}
aws_timestreaminfluxdb_db_cluster: {}
aws_timestreaminfluxdb_db_instance: {}
aws_vpc_security_group_egress_rule: {}
aws_vpc_security_group_ingress_rule: {}
aws_vpclattice_resource_configuration: {}
aws_vpclattice_resource_gateway: {}
aws_vpclattice_service_network_resource_association: {}

# The name is the ID. Go adjusts only which arguments the CRD has, or fills one in for a read.
aws_codebuild_webhook: {}
aws_ecs_task_definition: {}
aws_lb: {}
aws_lb_target_group: {}
