//! A real API server, Terraform plugins and backends for testing upjet providers.
