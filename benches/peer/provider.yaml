# The peer's kinds, served by upjet for Rust. config/config.go says the same to Go upjet.
name: provider-peer
rootGroup: peer.example.org
terraform:
  source: upjet/peer
resources:
  peer_cloud_network:
    evaluateExpressions: true
  peer_cloud_database:
    evaluateExpressions: true
    externalName: {argument: name}
    references:
      network_id: {type: peer_cloud_network}
