//! Which services run together.

use crate::model::{Contract, Tests};
use crate::service::Service;
use std::collections::BTreeMap;

/// Services that run together, by name.
pub type ServiceSet<'a> = BTreeMap<&'a str, &'a Service>;

impl Contract {
    pub fn services_for(&self, suite: &Tests) -> ServiceSet<'_> {
        let named = self.services.iter().filter(|(name, _)| suite.services.contains(name));
        named.map(|(name, service)| (name.as_str(), service)).collect()
    }

    /// The integration command has them all: its own, and those that suites can name.
    pub fn all_services(&self) -> ServiceSet<'_> {
        let own = self.integration.iter().flat_map(|integration| &integration.services);
        self.services.iter().chain(own).map(|(name, service)| (name.as_str(), service)).collect()
    }

    /// A command among the integration's own services has only a port, and leaves such a name as API_URL to the project.
    pub fn has_url(&self, name: &str, service: &Service) -> bool {
        service.preset.is_some() || self.services.contains_key(name)
    }
}
