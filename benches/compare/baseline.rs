//! This benchmark as another commit has it, to serve as that commit's controller.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use upjet::Json;

use crate::support::Result;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub(crate) struct Baseline {
    /// The commit's abbreviated hash.
    pub commit: String,
    /// Its build of this benchmark.
    pub program: PathBuf,
}

impl Baseline {
    /// Builds `revision` in `baseline/COMMIT` under the target directory, where a later run finds
    /// it.
    pub(crate) fn build(revision: &str) -> Result<Self> {
        let mut resolve = git();
        resolve.args(["rev-parse", "--short", "--verify", "--end-of-options"]);
        resolve.arg(format!("{revision}^{{commit}}"));
        let commit = stdout_of(&mut resolve)?.trim().to_owned();

        let target = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .parent()
            .ok_or("cannot find the target directory")?;
        let tree = target.join("baseline").join(&commit);
        if !tree.exists() {
            check_out(&commit, &tree, &target.join("release"))?;
        }
        let program = build_benchmark(&tree)?;
        Ok(Self { commit, program })
    }
}

/// Writes the files of `commit` to `tree`, with a copy of the builds in `release`.
///
/// The copy saves building the dependencies again. The two trees cannot share one directory,
/// because Cargo gives their crates the same file names.
fn check_out(commit: &str, tree: &Path, release: &Path) -> Result {
    let partial = tree.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    let target = partial.join("target");
    fs::create_dir_all(&target)?;
    if release.exists() {
        stdout_of(Command::new("cp").arg("-a").arg(release).arg(&target))?;
    }

    let archive = target.join("source.tar");
    stdout_of(git().args(["archive", commit, "--output"]).arg(&archive))?;
    let mut extract = Command::new("tar");
    // Sources newer than the copy keep Cargo from taking the working tree's crates for the
    // commit's.
    extract
        .args(["--extract", "--touch", "--file"])
        .arg(&archive);
    stdout_of(extract.arg("--directory").arg(&partial))?;
    Ok(fs::rename(partial, tree)?)
}

fn build_benchmark(tree: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(tree)
        .args(["bench", "--locked", "--no-run", "--bench=compare"])
        .args([
            "--target-dir=target",
            "--message-format=json-render-diagnostics",
        ]);
    for line in stdout_of(&mut cargo)?.lines() {
        let message: Json = serde_json::from_str(line)?;
        if message["target"]["name"] == "compare"
            && let Some(program) = message["executable"].as_str()
        {
            return Ok(program.into());
        }
    }
    Err("Cargo built no benchmark for the baseline".into())
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(REPOSITORY);
    git
}

/// Runs `command`, which shows its own progress and errors.
fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} ended with {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
