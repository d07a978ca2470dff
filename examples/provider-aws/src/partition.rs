//! The partitions of AWS, such as GovCloud. Each has its own accounts, regions and endpoints.

/// One partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Partition {
    /// Its name in an ARN.
    pub(crate) id: &'static str,
    /// The region for its global services.
    pub(crate) home_region: &'static str,
    region_prefix: &'static str,
}

const OTHERS: [Partition; 7] = [
    Partition::new("aws-cn", "cn-northwest-1", "cn-"),
    Partition::new("aws-eusc", "eusc-de-east-1", "eusc-"),
    Partition::new("aws-iso", "us-iso-east-1", "us-iso-"),
    Partition::new("aws-iso-b", "us-isob-east-1", "us-isob-"),
    Partition::new("aws-iso-e", "eu-isoe-west-1", "eu-isoe-"),
    Partition::new("aws-iso-f", "us-isof-south-1", "us-isof-"),
    Partition::new("aws-us-gov", "us-gov-west-1", "us-gov-"),
];

impl Partition {
    /// The partition of every region that no other has.
    pub(crate) const STANDARD: Self = Self::new("aws", "us-east-1", "");

    const fn new(id: &'static str, home_region: &'static str, region_prefix: &'static str) -> Self {
        Self {
            id,
            home_region,
            region_prefix,
        }
    }

    pub(crate) fn named(id: &str) -> Option<Self> {
        let mut all = OTHERS.into_iter().chain([Self::STANDARD]);
        all.find(|partition| partition.id == id)
    }

    pub(crate) fn of_region(region: &str) -> Self {
        OTHERS
            .into_iter()
            .find(|partition| region.starts_with(partition.region_prefix))
            .unwrap_or(Self::STANDARD)
    }

    pub(crate) fn of_arn(arn: &str) -> Option<Self> {
        Self::named(arn.strip_prefix("arn:")?.split(':').next()?)
    }
}
