//! Rules out most objects that a selector does not match, without a look at the objects.

use upjet_core::{Digest, Managed};

/// A Bloom filter of labels and a controller.
#[derive(Clone, Copy)]
pub(crate) struct LabelFilter(u64);

impl LabelFilter {
    pub(crate) fn of(object: &Managed) -> Self {
        let metadata = &object.metadata;
        Self::new(metadata.labels.iter(), metadata.controller.as_deref())
    }

    pub(super) fn new<'a>(
        labels: impl Iterator<Item = (&'a str, &'a str)>,
        controller: Option<&str>,
    ) -> Self {
        let items = labels.map(Digest::of).chain(controller.map(Digest::of));
        let three_bits = |item: Digest| [0, 6, 12].map(|shift| 1 << ((item.bits() >> shift) % 64));
        Self(items.flat_map(three_bits).fold(0, |all, bit| all | bit))
    }

    /// False only if something that is `wanted` is missing.
    pub(crate) fn may_have(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_match_is_ruled_out_and_most_others_are() {
        let mut false_matches = 0;
        for number in 0..1000 {
            let (team, other) = (format!("team-{number}"), format!("other-{number}"));
            let labels = [("stage", "production"), ("team", &team)];
            let object = LabelFilter::new(labels.into_iter(), Some("owner"));
            assert!(object.may_have(LabelFilter::new([].into_iter(), None)));
            assert!(object.may_have(LabelFilter::new([labels[1]].into_iter(), Some("owner"))));
            let stranger = LabelFilter::new([("team", other.as_str())].into_iter(), None);
            false_matches += usize::from(object.may_have(stranger));
        }
        assert!(false_matches < 100, "{false_matches}");
    }
}
