//! What an object's annotations tell the test. All but one are uptest's.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value as Json;

use crate::{Failure, suite::MAX_WAIT};

pub(crate) const TIMEOUT: &str = "uptest.upbound.io/timeout";
pub(crate) const DISABLE_IMPORT: &str = "uptest.upbound.io/disable-import";
pub(crate) const UPDATE_PARAMETER: &str = "uptest.upbound.io/update-parameter";
pub(crate) const OUTLIVES_DELETION: &str = "upjet.rs/outlives-deletion";
const CONDITIONS: &str = "uptest.upbound.io/conditions";
const MANUAL: &str = "upjet.upbound.io/manual-intervention";

#[derive(Debug, Default)]
pub(crate) struct Directions {
    pub timeout: Option<Duration>,
    /// Conditions that must hold besides `Ready` and `Synced`.
    pub conditions: Vec<String>,
    pub skips_import: bool,
    /// A merge patch for `spec.forProvider`.
    pub edit: Option<Json>,
    /// A read still finds the resource after it was deleted, as with a setting of an account.
    pub outlives_deletion: bool,
    /// What a person would have to do first.
    pub manual: Option<String>,
    hooks: Vec<(Hook, PathBuf)>,
}

/// A moment at which a script can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hook {
    PreAssert,
    PostAssert,
    PreDelete,
    PostDelete,
}

impl Hook {
    const ALL: [Self; 4] = [
        Self::PreAssert,
        Self::PostAssert,
        Self::PreDelete,
        Self::PostDelete,
    ];

    pub(crate) fn annotation(self) -> &'static str {
        match self {
            Self::PreAssert => "uptest.upbound.io/pre-assert-hook",
            Self::PostAssert => "uptest.upbound.io/post-assert-hook",
            Self::PreDelete => "uptest.upbound.io/pre-delete-hook",
            Self::PostDelete => "uptest.upbound.io/post-delete-hook",
        }
    }
}

impl Directions {
    /// Those of `manifest`, which is in `file`.
    pub(super) fn of(manifest: &Json, file: &Path) -> Result<Self, Failure> {
        let get = |name: &str| manifest["metadata"]["annotations"][name].as_str();
        let refuse = |name: &str, expected: &str| {
            Failure::new(
                format!("{name} must be {expected}"),
                "correct the annotation",
            )
            .at([format!("metadata.annotations[{name:?}]")])
        };
        let timeout = get(TIMEOUT).map(|text| {
            let timeout = text.trim().parse().map(Duration::from_secs).ok();
            let timeout = timeout.filter(|it| *it <= MAX_WAIT);
            timeout.ok_or_else(|| refuse(TIMEOUT, "a number of seconds, of at most a week"))
        });
        let edit = get(UPDATE_PARAMETER).map(|text| {
            let edit = serde_json::from_str(text).ok().filter(Json::is_object);
            edit.ok_or_else(|| refuse(UPDATE_PARAMETER, "a JSON object"))
        });
        let conditions = get(CONDITIONS).unwrap_or_default().split(',');
        let conditions = conditions.map(str::trim).filter(|it| !it.is_empty());
        let folder = file.parent().unwrap_or(file);
        // Without the dot, a script beside an example in the current folder is looked for on PATH.
        let script = |hook: Hook| Some((hook, folder.join(".").join(get(hook.annotation())?)));
        Ok(Self {
            timeout: timeout.transpose()?,
            conditions: conditions.map(str::to_owned).collect(),
            skips_import: get(DISABLE_IMPORT) == Some("true"),
            edit: edit.transpose()?,
            outlives_deletion: get(OUTLIVES_DELETION) == Some("true"),
            manual: manual_work(manifest),
            hooks: Hook::ALL.into_iter().filter_map(script).collect(),
        })
    }

    pub(crate) fn script(&self, hook: Hook) -> Option<&Path> {
        let found = self.hooks.iter().find(|(when, _)| *when == hook);
        found.map(|(_, script)| script.as_path())
    }
}

/// What a person would have to do before `manifest` can be applied.
pub(super) fn manual_work(manifest: &Json) -> Option<String> {
    manifest["metadata"]["annotations"][MANUAL]
        .as_str()
        .map(str::to_owned)
}
