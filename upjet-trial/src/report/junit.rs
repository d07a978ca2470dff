//! A report as JUnit XML: one test case for each example.

use std::io;

use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

use super::{ExampleReport, Report, Verdict};

impl Report {
    /// Writes the report as JUnit XML.
    pub fn write_junit(&self, into: impl io::Write) -> io::Result<()> {
        let mut writer = Writer::new_with_indent(into, b' ', 2);
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        let seconds: f64 = self.examples.iter().map(|it| it.seconds).sum();
        let totals = [
            ("name", "upjet test".to_owned()),
            ("tests", self.examples.len().to_string()),
            ("failures", self.count(Verdict::Failed).to_string()),
            ("errors", self.count(Verdict::Interrupted).to_string()),
            ("skipped", self.count(Verdict::Skipped).to_string()),
            ("time", format!("{seconds:.3}")),
        ];
        let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
        let suites = writer
            .create_element("testsuites")
            .with_attributes(totals());
        suites.write_inner_content(|writer| {
            let suite = writer.create_element("testsuite").with_attributes(totals());
            let cases = |writer: &mut _| self.examples.iter().try_for_each(|it| case(writer, it));
            suite.write_inner_content(cases).map(drop)
        })?;
        Ok(())
    }
}

fn case(writer: &mut Writer<impl io::Write>, example: &ExampleReport) -> io::Result<()> {
    let failures = example.failures();
    let mut lines: Vec<_> = failures.map(|(step, it)| format!("{step}: {it}")).collect();
    lines.extend(
        example
            .leftovers
            .iter()
            .map(|it| format!("left over: {it}")),
    );
    let details = lines.join("\n");
    let (element, message) = match example.verdict {
        Verdict::Passed => (None, ""),
        Verdict::Failed => (Some("failure"), details.lines().next().unwrap_or_default()),
        Verdict::Skipped => (
            Some("skipped"),
            example.skipped_because.as_deref().unwrap_or_default(),
        ),
        Verdict::Interrupted => (Some("error"), "the run was stopped"),
    };
    let case = writer.create_element("testcase").with_attributes([
        ("name", &*legal(&example.name)),
        ("classname", "examples"),
        ("time", &format!("{:.3}", example.seconds)),
    ]);
    match element {
        None => case.write_empty()?,
        Some(element) => case.write_inner_content(|writer| {
            let result = writer.create_element(element);
            let result = result.with_attribute(("message", &*legal(message)));
            result
                .write_text_content(BytesText::new(&legal(&details)))
                .map(drop)
        })?,
    };
    Ok(())
}

/// `text` without the characters that XML 1.0 cannot hold even when escaped.
fn legal(text: &str) -> String {
    let is_illegal = |c: char| (c < ' ' && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(is_illegal, "\u{fffd}")
}
