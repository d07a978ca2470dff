//! Kubernetes names for Terraform names, spelled as Go upjet spells them.

const ACRONYMS: &str = "ACL ADM AI ALB AMI AMQP API APNS ASCII BGP CA CloudFormation CPU CSS DB \
    DHCP DICOM DKIM DNS DNSSEC EBS EC2 EFS EIP ELB EOF FHIR FSX GCM GCP GID GraphQL GRPC GUID \
    HAProxy HL7 HMAC HSM HTML HTTP HTTPS IAM ID IP IPSet IPv4 IPv6 ISCSI JSON KMS LB ML MySQL NAT \
    NFS NodeJS OpenID PHP QPS RAM RDS RPC RTP SAML SIP SLA SLO SMB SMS SMTP SQL SSH SSL TCP TLS \
    TS TTL UDP UI UID URI URL UTF8 UUID VM VoIP VPC VPN XML XMPP XSRF XSS";

/// The manifest name of a field: `vpc_id` is `vpcId`.
pub fn field(terraform_name: &str) -> String {
    let mut words = terraform_name.split('_').filter(|word| !word.is_empty());
    let mut name = words.next().unwrap_or(terraform_name).to_lowercase();
    for word in words {
        name.push_str(&capitalize(word));
    }
    name
}

/// The default group and kind of a type: `aws_iam_role` is `iam` and `Role`; `local_file` is
/// `local` and `File`.
pub fn group_and_kind(type_name: &str) -> (String, String) {
    let words: Vec<&str> = type_name
        .split(['_', '-'])
        .filter(|word| !word.is_empty())
        .collect();
    let (group, rest) = match words.as_slice() {
        [_, group, rest @ ..] if !rest.is_empty() => (*group, rest),
        [group, rest @ ..] if !rest.is_empty() => (*group, rest),
        all => (type_name, all),
    };
    let spell = |word: &&str| match ACRONYMS
        .split(' ')
        .find(|acronym| acronym.eq_ignore_ascii_case(word))
    {
        Some(acronym) => acronym.to_owned(),
        None => capitalize(word),
    };
    (group.to_lowercase(), rest.iter().map(spell).collect())
}

/// The default plural of a kind, in lower case.
pub fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    let stem = |ending: &str| word.strip_suffix(ending);
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    if let Some(stem) = stem("index") {
        format!("{stem}indices")
    } else if let Some(stem) = stem("sis") {
        format!("{stem}ses")
    } else if let Some(stem) = stem("y").filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
        format!("{stem}ies")
    } else if ends_in(&["ss", "us", "alias", "x", "z", "ch", "sh"]) {
        word + "es"
    } else if ends_in(&["s"]) {
        word
    } else {
        word + "s"
    }
}

/// `text`, as far as Kubernetes allows it as an object's name.
pub fn object_name(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    let mut name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    name.truncate(63);
    match name.trim_end_matches('-') {
        "" => "imported".into(),
        name => name.into(),
    }
}

/// Upper-cases the first letter, and any letter after a digit.
fn capitalize(word: &str) -> String {
    let mut capitalized = String::with_capacity(word.len());
    let mut upper = true;
    for character in word.chars() {
        if upper {
            capitalized.push(character.to_ascii_uppercase());
        } else {
            capitalized.push(character);
        }
        upper = character.is_ascii_digit();
    }
    capitalized
}

pub(crate) fn is_label(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.contains('.') && is_dns_name(name)
}

/// Whether `name` is lower-case labels that dots join.
pub fn is_dns_name(name: &str) -> bool {
    name.split('.').all(|label| {
        (1..=63).contains(&label.len())
            && label
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
            && label.trim_matches('-') == label
    })
}
