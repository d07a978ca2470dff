use serde_json::{Value, json};
use upjet_e2e::{Result, message, name as name_of};
use upjet_testkit::condition;

use super::rigs::{scopes, sql, statements};

const POLICIES: [(char, &str); 6] = [
    ('o', "Observe"),
    ('c', "Create"),
    ('u', "Update"),
    ('d', "Delete"),
    ('l', "LateInitialize"),
    ('x', "*"),
];
/// Crossplane's list, by the letters above.
const LEGAL: [&str; 15] = [
    "x", "", "o", "oc", "ou", "od", "ol", "ocu", "ocd", "ocl", "oul", "ocud", "ocul", "ocdl",
    "ocudl",
];

fn policies(letters: &str) -> Vec<&'static str> {
    POLICIES
        .iter()
        .filter(|(letter, _)| letters.contains(*letter))
        .map(|(_, name)| *name)
        .collect()
}

/// A role that wants a connection limit of 5. One that exists already has a limit of 1, and may
/// create databases.
struct Case {
    letters: &'static str,
    orphan: bool,
    existed: bool,
    object: Value,
}

impl Case {
    fn allows(&self, letter: char) -> bool {
        self.letters.contains([letter, 'x'])
    }

    /// The role's connection limit and right to create databases, once the object has settled.
    fn row(&self) -> Option<&'static str> {
        match (self.existed, self.allows('u')) {
            (false, _) => self.allows('c').then_some("5|f"),
            (true, false) => Some("1|t"),
            (true, true) => Some(if self.allows('l') { "5|t" } else { "5|f" }),
        }
    }

    /// The reasons of `Synced` and `UpToDate`.
    fn reasons(&self) -> (&'static str, Option<&'static str>) {
        match self.row() {
            _ if self.letters.is_empty() => ("ReconcilePaused", None),
            None => ("ReconcileError", None),
            Some("1|t") => ("ReconcileSuccess", Some("UpdateRestricted")),
            Some(_) => ("ReconcileSuccess", Some("ObserveMatched")),
        }
    }
}

#[tokio::test]
async fn each_legal_set_lets_only_its_own_actions_reach_the_backend() -> Result {
    let (rig, postgres) = sql().await?;
    let [cluster, namespaced] = scopes(rig);
    let mut cases = Vec::new();
    for (scope, orphan) in [(cluster, false), (cluster, true), (namespaced, false)] {
        for (letters, existed) in LEGAL
            .into_iter()
            .flat_map(|letters| [(letters, false), (letters, true)])
        {
            let mut spec = json!({"managementPolicies": policies(letters), "forProvider": {"connectionLimit": 5}});
            if orphan {
                spec["deletionPolicy"] = "Orphan".into();
            }
            let name = format!("legal-{letters}-orphan-{orphan}-existed-{existed}");
            cases.push(Case {
                letters,
                orphan,
                existed,
                object: scope.manifest("sql/Role", &name, spec),
            });
        }
    }
    let create = |case: &Case| {
        format!(
            "CREATE ROLE \"{}\" CREATEDB CONNECTION LIMIT 1;",
            name_of(&case.object)
        )
    };
    postgres
        .sql(
            &cases
                .iter()
                .filter(|case| case.existed)
                .map(create)
                .collect::<String>(),
        )
        .await?;
    let roles = || postgres.sql("SELECT rolname, rolconnlimit, rolcreatedb FROM pg_roles");
    let row = |roles: &str, case: &Case| {
        roles.lines().find_map(|line| {
            line.strip_prefix(&format!("{}|", name_of(&case.object)))
                .map(str::to_owned)
        })
    };

    let mark = postgres.mark();
    for case in &cases {
        rig.cluster.apply_value(&case.object).await?;
    }
    for case in &cases {
        let (synced, up_to_date) = case.reasons();
        let problem = if synced == "ReconcileError" {
            "observe failed: external resource does not exist"
        } else {
            ""
        };
        let concluded = |now: &Value| {
            condition(now, "Synced")["reason"] == synced
                && message(now, "Synced") == problem
                && condition(now, "UpToDate")["reason"].as_str() == up_to_date
        };
        let object = rig
            .cluster
            .wait_until(
                &case.object,
                &format!("{synced}, {up_to_date:?}"),
                concluded,
            )
            .await?;
        let late_initialized = object["spec"]["forProvider"]["createDatabase"] == true;
        assert_eq!(
            late_initialized,
            case.existed && case.allows('l'),
            "{object:#}"
        );
    }
    let settled = roles().await?;
    for case in &cases {
        let name = name_of(&case.object);
        assert_eq!(row(&settled, case).as_deref(), case.row(), "{name}");
        let written = !statements(postgres, mark, name)?.is_empty();
        assert_eq!(
            written,
            case.allows(if case.existed { 'u' } else { 'c' }),
            "{name}"
        );
        rig.cluster.delete(&case.object).await?;
    }

    for case in &cases {
        rig.cluster.wait_gone(&case.object).await?;
    }
    let left = roles().await?;
    for case in &cases {
        let stays = case.orphan || !case.allows('d');
        let kept = if stays { case.row() } else { None };
        assert_eq!(
            row(&left, case).as_deref(),
            kept,
            "{}",
            name_of(&case.object)
        );
    }
    Ok(())
}

#[tokio::test]
async fn every_other_set_is_refused() -> Result {
    let (rig, postgres) = sql().await?;
    let letters = |bits: u32| {
        POLICIES
            .iter()
            .zip(0..)
            .filter(move |(_, bit)| bits >> bit & 1 == 1)
            .map(|(it, _)| it.0)
    };
    let sets = (0..64).map(|bits| letters(bits).collect::<String>());
    let mark = postgres.mark();
    let mut objects = Vec::new();
    for (set, scope) in sets
        .filter(|set| !LEGAL.contains(&set.as_str()))
        .zip(scopes(rig).into_iter().cycle())
    {
        let spec = json!({"managementPolicies": policies(&set), "forProvider": {}});
        objects.push((
            scope
                .apply_spec("sql/Role", &format!("refused-{set}"), spec)
                .await?,
            policies(&set).join(" "),
        ));
    }
    assert_eq!(objects.len(), 49);
    for (object, set) in &objects {
        rig.failure(
            object,
            &format!("is set to a value([{set}]) which is not supported"),
        )
        .await?;
    }
    assert_eq!(statements(postgres, mark, "refused-")?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_observed_resource_lists_how_it_differs_and_is_left_alone() -> Result {
    let (rig, postgres) = sql().await?;
    let mark = postgres.mark();
    for scope in scopes(rig) {
        postgres
            .sql(&format!(
                "CREATE ROLE \"{}\" CREATEDB CONNECTION LIMIT 1",
                scope.name("watched")
            ))
            .await?;
        let spec = json!({"managementPolicies": ["Observe"], "forProvider": {"connectionLimit": 5, "login": true}});
        let role = scope.apply_spec("sql/Role", "watched", spec).await?;
        let role = rig
            .cluster
            .wait_condition(&role, "UpToDate", "False")
            .await?;
        assert_eq!(
            message(&role, "UpToDate"),
            "spec.forProvider.connectionLimit: observed 1, wanted 5; spec.forProvider.login: observed false, wanted true"
        );
        rig.remove(&role).await?;
    }
    assert_eq!(statements(postgres, mark, "watched-")?, [""; 0]);
    Ok(())
}
