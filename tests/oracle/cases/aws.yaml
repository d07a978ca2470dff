aws_iam_role:
  config:
    name: <name>
    assume_role_policy: '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}]}'
    description: one
    max_session_duration: 7200
    tags: {team: one, example.org/stage: one}
  edit: {description: two, tags: {team: one, example.org/stage: two}}
  remove: {max_session_duration: null}
  force: {path: /other/}
aws_iam_user:
  config: {name: <name>, force_destroy: true, tags: {team: one}}
  edit: {tags: {team: one, stage: two}}
  remove: {tags: null}
aws_iam_policy:
  config:
    name: <name>
    description: one
    policy: '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:GetObject","Resource":"*"}]}'
  edit:
    policy: '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:PutObject","Resource":"*"}]}'
  remove: {description: null}
aws_iam_instance_profile:
  config: {name: <name>, role: <role>, tags: {team: one}}
  edit: {tags: {team: two}}
  remove: {role: null}
aws_vpc:
  config: {cidr_block: 10.0.0.0/16, enable_dns_support: false, tags: {team: one, stage: one}}
  edit: {enable_dns_support: true}
  remove: {tags: {team: one}}
  force: {cidr_block: 10.1.0.0/16}
aws_subnet:
  config: {vpc_id: <vpc>, cidr_block: 10.0.1.0/24, availability_zone: us-east-1a, tags: {team: one}}
  edit: {tags: {team: two}}
  remove: {tags: null}
  force: {cidr_block: 10.0.2.0/24, availability_zone: us-east-1b}
aws_security_group:
  config:
    name: <name>
    description: one
    vpc_id: <vpc>
    # OpenTofu's JSON syntax wants every member of such an item.
    ingress:
      - &ssh {protocol: tcp, from_port: 22, to_port: 22, cidr_blocks: [10.1.0.0/16], description: null, ipv6_cidr_blocks: null, prefix_list_ids: null, security_groups: null, self: null}
      - {<<: *ssh, from_port: 80, to_port: 80}
  edit: {ingress: [{<<: *ssh, from_port: 443, to_port: 443}, *ssh]}
  remove: {ingress: [*ssh]}
  force: {description: two}
aws_vpc_security_group_ingress_rule:
  config: {security_group_id: <group>, ip_protocol: tcp, from_port: 22, to_port: 22, cidr_ipv4: 10.1.0.0/16, tags: {team: one}}
  edit: {to_port: 23}
  remove: {tags: null}
  force: {cidr_ipv4: null, cidr_ipv6: "2001:db8::/32"}
aws_vpc_security_group_egress_rule:
  config: {security_group_id: <group>, ip_protocol: udp, from_port: 53, to_port: 53, cidr_ipv4: 10.1.0.0/16, tags: {team: one, stage: one}}
  edit: {tags: {team: two, stage: one}}
  remove: {tags: {team: one}}
aws_internet_gateway:
  config: {vpc_id: <vpc>, tags: {team: one, stage: one}}
  edit: {tags: {team: two}}
  remove: {tags: null}
aws_ec2_managed_prefix_list:
  config:
    name: <name>
    address_family: IPv4
    max_entries: 5
    entry: [{cidr: 10.1.0.0/16, description: one}, {cidr: 10.2.0.0/16, description: two}]
    tags: {team: one}
  edit: {entry: [{cidr: 10.3.0.0/16, description: three}, {cidr: 10.1.0.0/16, description: one}]}
  remove: {tags: null}
  force: {address_family: IPv6}
aws_launch_template:
  config:
    name: <name>
    instance_type: t3.micro
    monitoring: [{enabled: true}]
    block_device_mappings:
      - &root {device_name: /dev/sda1, ebs: [{volume_size: 10}]}
      - {device_name: /dev/sdb, ebs: [{volume_size: 20}]}
  edit: {block_device_mappings: [*root, {device_name: /dev/sdb, ebs: [{volume_size: 30}]}]}
  remove: {monitoring: null}
aws_s3_bucket_cors_configuration:
  config:
    bucket: <bucket>
    cors_rule: [{allowed_methods: [GET, PUT], allowed_origins: [example.org], max_age_seconds: 60}]
  edit: {cors_rule: [{allowed_methods: [GET], allowed_origins: [example.org], max_age_seconds: 60}]}
  remove: {cors_rule: [{allowed_methods: [PUT, GET], allowed_origins: [example.org]}]}
aws_s3_bucket_public_access_block:
  config: {bucket: <bucket>, block_public_acls: true, block_public_policy: true}
  edit: {block_public_acls: false}
  remove: {block_public_policy: null}
aws_cloudwatch_log_group:
  config: {name: <name>, retention_in_days: 7, tags: {team: one}}
  edit: {tags: {team: two}}
  remove: {retention_in_days: null}
  force: {name: <name>-other}
aws_ecr_repository:
  config: {name: <name>, image_tag_mutability: IMMUTABLE, image_scanning_configuration: [{scan_on_push: true}], tags: {team: one}}
  edit: {image_tag_mutability: MUTABLE}
  remove: {tags: null}
  force: {encryption_configuration: [{encryption_type: KMS}]}
aws_secretsmanager_secret:
  config: {name: <name>, description: one, tags: {team: one}}
  edit: {description: two}
  remove: {tags: null}
