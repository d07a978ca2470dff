//! Reads what OpenTofu prints with `-json`.

use serde_json::Value as Json;

use super::case::Case;

/// The lines of OpenTofu's machine-readable output.
pub(super) struct Output(pub Vec<Json>);

impl Output {
    pub(super) fn has_begun(&self) -> bool {
        self.0.iter().any(|line| line["type"] == "apply_start")
    }

    pub(super) fn has(&self, event: &str, address: &str) -> bool {
        let mut lines = self.0.iter();
        lines.any(|line| line["type"] == event && line["hook"]["resource"]["addr"] == address)
    }

    pub(super) fn action(&self, event: &str, address: &str) -> Option<&str> {
        let mut changes = self
            .0
            .iter()
            .filter(|line| line["type"] == event)
            .map(|line| &line["change"]);
        let change = changes.find(|change| change["resource"]["addr"] == address)?;
        change["action"]
            .as_str()
            .filter(|it| !["noop", "import"].contains(it))
    }

    fn errors(&self) -> impl Iterator<Item = &Json> {
        let diagnostics = self.0.iter().map(|line| &line["diagnostic"]);
        diagnostics.filter(|it| it["severity"] == "error")
    }

    /// An error of the configuration has no address, and names the resource in its context.
    pub(super) fn error(&self, address: &str) -> Option<String> {
        let names_it = |text: &Json| {
            let mut words = text.as_str().unwrap_or_default().match_indices(address);
            words.any(|(at, _)| {
                let rest = &text.as_str().unwrap_or_default()[at + address.len()..];
                !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            })
        };
        let is_its = |it: &&Json| it["address"] == address || names_it(&it["snippet"]["context"]);
        self.errors().find(is_its).map(text_of)
    }

    /// An error of a destroy has no address, and at best names the resource's ID.
    pub(super) fn why_not_destroyed(&self, address: &str) -> String {
        if !self.has("apply_errored", address) {
            return "not done".into();
        }
        let hooks = self.0.iter().map(|line| &line["hook"]);
        let mut own = hooks.filter(|it| it["resource"]["addr"] == address);
        let id = own.find_map(|it| it["id_value"].as_str());
        let mut errors = self.errors().map(text_of);
        let error = id.and_then(|id| errors.find(|it| it.contains(id)));
        error.unwrap_or("it fails, with an error that names no ID".into())
    }

    pub(super) fn error_in(&self, case: &Case) -> Option<String> {
        case.resources
            .keys()
            .find_map(|address| self.error(address))
    }

    pub(super) fn any_error(&self) -> Option<String> {
        self.errors().next().map(text_of)
    }
}

fn text_of(diagnostic: &Json) -> String {
    let [summary, detail] =
        ["summary", "detail"].map(|it| diagnostic[it].as_str().unwrap_or_default());
    format!("{summary} {detail}")
}
