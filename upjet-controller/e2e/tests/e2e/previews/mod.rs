//! `plan`, `check` and `import`, which look at live resources and write nothing.

mod check;
mod from_state;
mod many_imports;
mod plan_and_import;

use upjet_e2e::{Result, Rig};

struct Answer {
    code: Option<i32>,
    out: String,
    errors: String,
}

fn preview(rig: &Rig, verb: &str, arguments: &[&str]) -> Result<Answer> {
    let mut command = rig.command(verb);
    command
        .current_dir(&rig.dir)
        .args(["--namespace", &rig.namespace]);
    let output = command.args(arguments).output()?;
    Ok(Answer {
        code: output.status.code(),
        out: String::from_utf8(output.stdout)?,
        errors: String::from_utf8(output.stderr)?,
    })
}

#[track_caller]
fn assert_says(answer: &Answer, code: i32, lines: &[&str]) {
    assert_eq!(answer.code, Some(code), "{}{}", answer.out, answer.errors);
    for line in lines {
        assert!(answer.out.contains(line), "no {line:?} in:\n{}", answer.out);
    }
}
