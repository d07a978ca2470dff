//! Whether a provider config works, going by the conditions of the objects that use it.
//!
//! Many plugins log in only at their first call, so accepting a config proves little. The stored
//! conditions are the same for every replica and outlast a restart, so the verdict does too.

use upjet_core::{
    Managed,
    managed::{Condition, ConditionStatus},
};

use super::conditions::{ConditionType, Stage, conditions_of};

/// How the message of a failure to connect goes on if the config, and not the object, is at fault.
const CONFIG_FAULTS: [&str; 5] = [
    "ClusterProviderConfig ",
    "ProviderConfig ",
    "cannot attach to the plugin",
    "cannot start the plugin",
    "provider config: ",
];
/// How backends and Go's libraries say that a server cannot be reached or refuses the login.
const NO_ACCESS: [&str; 24] = [
    "client.timeout",
    "code: 503",
    "deadline exceeded",
    "error 503",
    "no answer within",
    "accessdenied",
    "authentication failed",
    "authfailure",
    "code: 401",
    "code: 403",
    "connection refused",
    "error 401",
    "error 403",
    "expiredtoken",
    "i/o timeout",
    "invalid token",
    "invalidclienttokenid",
    "network is unreachable",
    "no route to host",
    "no such host",
    "no valid credential",
    "server gave http response",
    "unauthorized",
    "x509: ",
];

/// What one object's last reconcile says about its provider config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Testimony {
    Works,
    Fails,
    Nothing,
}

/// The testimonies about one provider config.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    works: usize,
    fails: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Unused,
    Works,
    Fails,
}

impl Testimony {
    pub(crate) fn of(object: &Managed) -> Self {
        match synced(object) {
            Some(synced) if synced.status == ConditionStatus::True => Self::Works,
            Some(synced) if blames_config(&synced.message) => Self::Fails,
            _ => Self::Nothing,
        }
    }
}

impl Tally {
    pub(crate) fn add(&mut self, testimony: Testimony) {
        self.works += usize::from(testimony == Testimony::Works);
        self.fails += usize::from(testimony == Testimony::Fails);
    }

    pub(crate) fn remove(&mut self, testimony: Testimony) {
        self.works -= usize::from(testimony == Testimony::Works);
        self.fails -= usize::from(testimony == Testimony::Fails);
    }

    /// One object that is refused does not make the config fail, as it may lack a right of its own.
    /// An object counts among the `users` once it has connected and looked for its resource.
    pub(crate) fn health(self, users: usize) -> Health {
        if self.fails > self.works {
            Health::Fails
        } else if self.works > 0 || users > 0 {
            Health::Works
        } else {
            Health::Unused
        }
    }
}

/// Why an object that testifies against its config does.
pub(crate) fn complaint(object: &Managed) -> String {
    let message = synced(object).map(|it| it.message).unwrap_or_default();
    let cause = message.strip_prefix(Stage::Connect.prefix());
    cause.unwrap_or(&message).to_owned()
}

fn blames_config(message: &str) -> bool {
    if let Some(cause) = message.strip_prefix(Stage::Connect.prefix()) {
        return CONFIG_FAULTS.iter().any(|start| cause.starts_with(start));
    }
    // These are about our own rights in the cluster.
    if message.starts_with(Stage::Store.prefix()) {
        return false;
    }
    let message = message.to_lowercase();
    NO_ACCESS.iter().any(|words| message.contains(words))
}

/// Reads the one condition, and skips the rest of the status.
fn synced(object: &Managed) -> Option<Condition> {
    let mut conditions = conditions_of(object).conditions.into_iter();
    conditions.find(|condition| condition.r#type == ConditionType::Synced.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_is_blamed_for_logins_and_addresses_but_not_for_an_objects_own_faults() {
        for (message, want) in [
            ("connect failed: provider config: region: unknown", true),
            (
                "connect failed: ProviderConfig default: cannot get credentials secret",
                true,
            ),
            (
                "observe failed: dial tcp 127.0.0.1:1: connect: connection refused",
                true,
            ),
            ("create failed: Code: 403. Errors: invalid token", true),
            ("connect failed: cannot get Secret db/password", false),
            (
                "create failed: StatusCode: 400, InvalidParameterValue",
                false,
            ),
            ("cannot update managed resource: Unauthorized", false),
        ] {
            assert_eq!(blames_config(message), want, "{message}");
        }
    }

    #[test]
    fn a_config_fails_when_most_of_its_objects_say_so() {
        for (works, fails, users, want) in [
            (0, 0, 0, Health::Unused),
            (0, 0, 1, Health::Works),
            (0, 1, 0, Health::Fails),
            (1, 1, 2, Health::Works),
            (1, 2, 3, Health::Fails),
        ] {
            assert_eq!(Tally { works, fails }.health(users), want);
        }
    }
}
