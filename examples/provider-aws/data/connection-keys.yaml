# The keys that the Go provider adds to a connection Secret, each with the attribute that it holds.
# The `attribute.*` keys of sensitive fields need no entry.
#
# In a path, #0 and #1 stand for every item of a list, counted from 0 or from 1. Each # in the key
# takes the next of those numbers.

aws_acmpca_certificate:
  certificate: certificate
  certificate_chain: certificate_chain
aws_acmpca_certificate_authority:
  certificate: certificate
  certificate_chain: certificate_chain
  certificate_signing_request: certificate_signing_request
aws_db_instance:
  address: address
  endpoint: endpoint
  host: address
  password: password
  port: port
  username: username
aws_docdb_cluster:
  arn: arn
  endpoint: endpoint
  password: master_password
aws_efs_file_system:
  id: id
aws_elasticache_cluster:
  cluster_address: cluster_address
  port: port
aws_elasticache_replication_group:
  configuration_endpoint_address: configuration_endpoint_address
  port: port
  primary_endpoint_address: primary_endpoint_address
  reader_endpoint_address: reader_endpoint_address
aws_elasticache_serverless_cache:
  "endpoint_#_address": "endpoint.#0.address"
  "endpoint_#_port": "endpoint.#0.port"
  "reader_endpoint_#_address": "reader_endpoint.#0.address"
  "reader_endpoint_#_port": "reader_endpoint.#0.port"
aws_iam_access_key:
  password: secret
  username: id
aws_memorydb_cluster:
  "cluster_endpoint_#_address": "cluster_endpoint.#0.address"
  "cluster_endpoint_#_port": "cluster_endpoint.#0.port"
  "shard_node_#_#_endpoint_address": "shards.#1.nodes.#1.endpoint.#0.address"
  "shard_node_#_#_endpoint_port": "shards.#1.nodes.#1.endpoint.#0.port"
aws_mq_broker:
  "instance_#_console_url": "instances.#0.console_url"
  "instance_#_endpoint_#": "instances.#0.endpoints.#0"
  "instance_#_ip_address": "instances.#0.ip_address"
aws_opensearch_domain:
  endpoint: endpoint
aws_rds_cluster:
  endpoint: endpoint
  master_username: master_username
  port: port
  reader_endpoint: reader_endpoint
aws_rds_global_cluster:
  endpoint: endpoint
aws_s3_bucket:
  arn: arn
  id: id
  region: region
aws_sns_topic:
  arn: arn
aws_sqs_queue:
  url: url
