//! No crash, restore or outage duplicates a resource or loses one.

mod api_proxy;
mod finalizers;
mod interrupted_creates;
mod late_lists;
mod outages;
mod postgres;
mod rights;
mod stored_state;
mod watches;

const PENDING: &str = "crossplane.io/external-create-pending";
const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
