//! What `init` suggests from a plugin alone, against what the Go provider's source configures.

use serde_json::Value as Json;
use upjet::yaml;

use super::Checkout;
use crate::Result;

/// How many suggestions there are, and how many of them upstream has too.
#[derive(Default)]
struct Score {
    suggested: usize,
    /// Upstream has some setting for that field.
    comparable: usize,
    right: usize,
    upstream: usize,
}

impl Score {
    fn add(&mut self, theirs: &Json, is_right: bool) {
        self.suggested += 1;
        self.comparable += usize::from(!theirs.is_null());
        self.right += usize::from(is_right);
    }

    /// Precision, precision where upstream has a setting, and recall, in percent.
    fn percentages(&self) -> [usize; 3] {
        [self.suggested, self.comparable, self.upstream]
            .map(|whole| self.right * 100 / whole.max(1))
    }
}

fn resources(definition: &str) -> Result<Json> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, definition)?;
    Ok(yaml::read::<Json>(file.path(), 4)?[0]["resources"].take())
}

/// Whether our attribute of the `target` is the one that upstream's `reference` takes. With none,
/// that takes the external name.
fn takes_the_same(ours: &Json, reference: &Json, target: &Json) -> bool {
    let naming = &target["externalName"];
    let is_name = |attribute: &Json| {
        attribute.is_null()
            || *attribute == naming["argument"]
            || *attribute == naming["attribute"]
            || (attribute == "id" && naming["template"].is_null())
    };
    *ours == reference["attribute"] || (is_name(ours) && is_name(&reference["attribute"]))
}

/// The scores of references and of external names, on the types that upstream serves.
fn scores(repository: &str, plugin: &str) -> Result<[[usize; 3]; 2]> {
    let checkout = Checkout::find(repository, plugin)?;
    let theirs = resources(&checkout.init("--from-source", "")?)?;
    let ours = resources(&checkout.plain_init()?.replace("\n    # ", "\n    "))?;
    let (mut references, mut names) = (Score::default(), Score::default());
    for (type_name, settings) in theirs.as_object().ok_or("no resources")? {
        references.upstream += settings["references"].as_object().map_or(0, |it| it.len());
        for (field, suggested) in ours[type_name]["references"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let reference = &settings["references"][field];
            let target = &theirs[suggested["type"].as_str().ok_or("no type")?];
            if !target.is_null() {
                let is_right = reference["type"] == suggested["type"]
                    && takes_the_same(&suggested["attribute"], reference, target);
                references.add(reference, is_right);
            }
        }
        let argument = &settings["externalName"]["argument"];
        let suggested = &ours[type_name]["externalName"]["argument"];
        names.upstream += usize::from(!argument.is_null());
        if !suggested.is_null() {
            names.add(argument, suggested == argument);
        }
    }
    for (what, score) in [("references", &references), ("external names", &names)] {
        let Score {
            suggested,
            right,
            upstream,
            ..
        } = score;
        println!(
            "{plugin} {what}: {right} of {suggested}, upstream has {upstream}: {:?}",
            score.percentages()
        );
    }
    Ok([references.percentages(), names.percentages()])
}

/// The floors are what docs/provider-yaml.md reports.
#[test]
#[ignore = "needs UPJET_UPSTREAMS and UPJET_PLUGIN_DIR"]
fn suggestions_score_as_the_manual_says() -> Result {
    for (repository, plugin, floors) in [
        ("provider-upjet-aws", "aws", [[70, 91, 56], [100, 100, 10]]),
        ("provider-keycloak", "keycloak", [[89, 92, 68], [0, 0, 0]]),
        ("provider-upjet-gcp", "google", [[35, 46, 15], [85, 96, 43]]),
        ("provider-vault", "vault", [[46, 92, 54], [0, 0, 0]]),
    ] {
        let scores = scores(repository, plugin)?;
        let mut pairs = scores.as_flattened().iter().zip(floors.as_flattened());
        assert!(
            pairs.all(|(score, floor)| score >= floor),
            "{plugin}: {scores:?}"
        );
    }
    Ok(())
}
