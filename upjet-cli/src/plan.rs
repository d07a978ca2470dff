//! `upjet plan`.

use std::{fmt::Write as _, path::PathBuf, process::ExitCode};

use upjet::{
    Error, Json, Result,
    apply::manifest,
    controller::{Action, Preview},
    json, program,
};

use crate::config::Live;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A manifest file, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    report: Report,
}

/// How to show previews.
#[derive(clap::Args)]
pub(crate) struct Report {
    /// Exit with 0 if nothing would change, 1 on an error, and 2 if something would
    #[arg(long)]
    detailed_exitcode: bool,
    /// The form of the result on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    output: String,
}

pub(crate) async fn run(
    Arguments {
        filename,
        live,
        report,
    }: Arguments,
) -> Result<ExitCode> {
    let manifests = read(&filename)?;
    let previews = live
        .preview(async |previewer| previewer.plan(&manifests).await)
        .await?;
    if previews.is_empty() {
        return Err(Error::new(
            "the input holds no managed resource of this provider",
        ));
    }
    report.print(&previews)
}

pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Json>> {
    Ok(manifest::read(paths)?
        .iter()
        .map(|manifest| manifest.object().clone())
        .collect())
}

impl Report {
    pub(crate) fn print(&self, previews: &[Preview]) -> Result<ExitCode> {
        let count = |action| {
            previews
                .iter()
                .filter(|preview| preview.action == action)
                .count()
        };
        if self.output == "json" {
            program::print(&format!(
                "{:#}\n",
                previews.iter().map(to_json).collect::<Json>()
            ))?;
        } else {
            let actions = [
                Action::Create,
                Action::Update,
                Action::Replace,
                Action::Refused,
                Action::Delete,
                Action::Failed,
                Action::Review,
                Action::Nothing,
            ];
            let totals = actions
                .into_iter()
                .filter(|action| count(*action) > 0)
                .map(|it| format!("{} {}", count(it), wording(it).2));
            let totals = totals
                .reduce(|all, next| format!("{all}, {next}"))
                .unwrap_or_else(|| "no objects".into());
            program::print(&format!(
                "{}\nPlan: {totals}.\n",
                previews.iter().map(to_text).collect::<String>()
            ))?;
        }
        match previews
            .iter()
            .find(|preview| preview.action == Action::Failed)
        {
            Some(failed) => Err(Error::new(format!(
                "{}: {}",
                failed.object,
                failed.notes.join("; ")
            ))),
            None if self.detailed_exitcode && count(Action::Nothing) < previews.len() => {
                Ok(ExitCode::from(2))
            }
            None => Ok(ExitCode::SUCCESS),
        }
    }
}

/// The sign, the name, and the words in the summary.
fn wording(action: Action) -> (&'static str, &'static str, &'static str) {
    match action {
        Action::Create => ("+", "create", "to create"),
        Action::Update => ("~", "update", "to update"),
        Action::Replace => ("-/+", "replace", "to replace"),
        Action::Refused => ("!", "replace refused", "refused"),
        Action::Delete => ("-", "delete", "to delete"),
        Action::Failed => ("!", "error", "failing"),
        Action::Review => ("?", "review", "to review"),
        _ => ("=", "no change", "unchanged"),
    }
}

pub(crate) fn to_text(preview: &Preview) -> String {
    let (sign, name, _) = wording(preview.action);
    let mut text = format!("{sign} {}: {name}\n", preview.object);
    for field in &preview.fields {
        let from = if preview.action == Action::Create {
            String::new()
        } else {
            format!("{} -> ", field.from)
        };
        let forces = if field.forces_replacement {
            " (forces replacement)"
        } else {
            ""
        };
        _ = writeln!(text, "    {}: {from}{}{forces}", field.path, field.to);
    }
    preview
        .notes
        .iter()
        .for_each(|note| _ = writeln!(text, "    # {}", note.replace(char::is_control, " ")));
    text
}

fn to_json(preview: &Preview) -> Json {
    let fields = preview
        .fields
        .iter()
        .map(|it| json!({"path": it.path, "from": it.from, "to": it.to, "forcesReplacement": it.forces_replacement}));
    json!({"object": preview.object, "action": wording(preview.action).1, "fields": fields.collect::<Json>(), "notes": preview.notes})
}
