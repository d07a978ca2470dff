tls_private_key:
  config: {algorithm: ECDSA, ecdsa_curve: P256, rsa_bits: 3072}
  edit: {ecdsa_curve: P384}
  remove: {rsa_bits: null}
tls_cert_request:
  config:
    private_key_pem: <key>
    dns_names: [a.example.org, b.example.org]
    subject: [{common_name: a.example.org, organization: Example}]
  edit: {dns_names: [b.example.org, a.example.org]}
  remove: {subject: [{common_name: a.example.org}]}
tls_self_signed_cert:
  config:
    private_key_pem: <key>
    validity_period_hours: 1000
    early_renewal_hours: 1
    allowed_uses: [server_auth]
    subject: [{common_name: a.example.org}]
  edit: {early_renewal_hours: 2}
  remove: {subject: null}
  force: {validity_period_hours: 2000, allowed_uses: [server_auth, client_auth]}
