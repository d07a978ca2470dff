//! No crash, restore or outage duplicates a resource or loses one.

mod finalizers;
mod interrupted_creates;
mod outages;
mod postgres;
mod stored_state;

const PENDING: &str = "crossplane.io/external-create-pending";
const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
