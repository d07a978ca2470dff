//! What the user must know about an inferred provider, the dangerous first.

use std::collections::BTreeMap;

use super::Inferred;

/// How many of a harmless topic's entries are named. The YAML has them all.
const EXAMPLES: usize = 3;

/// What a note is about, from the most dangerous to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Unreadable,
    OwnController,
    DoubtfulType,
    NotInPlugin,
    LeftOut,
    ConnectionDetails,
    CustomDiff,
    Injector,
    Conversion,
    ExternalName,
    DoubtfulReference,
    UnservedTarget,
    Field,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Note {
    pub topic: Topic,
    pub text: String,
}

impl Topic {
    fn heading(self) -> &'static str {
        match self {
            Self::Unreadable => "code that cannot be read, so what it holds is missing",
            Self::OwnController => "not served: kinds with a controller of their own",
            Self::DoubtfulType => {
                "not served: kinds whose type is a guess, until you uncomment them"
            }
            Self::NotInPlugin => "not served: kinds whose type this plugin lacks",
            Self::LeftOut => "not served for another reason",
            Self::ConnectionDetails => "hand-written connection keys, which are not published",
            Self::CustomDiff => "hand-written diffs, so a resource may be updated where Go left it",
            Self::Injector => "hand-written injectors or initializers, whose values are not sent",
            Self::Conversion => "hand-written conversions, which may do more than ours",
            Self::ExternalName => "an external name of an uncertain form",
            Self::DoubtfulReference => "references that fail until you confirm their attribute",
            Self::UnservedTarget => "references to kinds that are not served",
            Self::Field => "fields that differ from the plugin's",
        }
    }
}

impl Note {
    pub(super) fn new(topic: Topic, text: String) -> Self {
        Self { topic, text }
    }

    /// A note that says no more than its topic.
    pub(super) fn of(topic: Topic) -> Self {
        Self::new(topic, topic.heading().into())
    }
}

impl Inferred {
    /// The text for stderr.
    pub(super) fn report(&self) -> String {
        let mut topics = BTreeMap::<Topic, Vec<&str>>::new();
        for note in &self.left_out {
            topics.entry(note.topic).or_default().push(&note.text);
        }
        for kind in self.kinds.values() {
            for note in &kind.notes {
                topics.entry(note.topic).or_default().push(&kind.name);
            }
        }
        let mut text = String::new();
        for (topic, mut entries) in topics {
            entries.dedup();
            text += &format!("{} ({}):\n", topic.heading(), entries.len());
            let rest = if topic >= Topic::ExternalName {
                entries.split_off(entries.len().min(EXAMPLES)).len()
            } else {
                0
            };
            let separator = if topic <= Topic::LeftOut {
                "\n  "
            } else {
                ", "
            };
            let entries: Vec<_> = entries.into_iter().map(one_line).collect();
            text += &format!("  {}", entries.join(separator));
            if rest > 0 {
                text += &format!(" and {rest} more");
            }
            text += "\n";
        }
        let served = self.kinds.len();
        text + &format!("kinds served: {served}. The comments in the YAML give the details.\n")
    }
}

/// Blanks all but printable ASCII, so that a name from a CRD cannot end a YAML comment or send
/// escape codes to a terminal.
pub(super) fn one_line(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_graphic(), " ")
}
