//! The sources and destinations of both systems.

use serde_json::Value;
use tabletide_common::Result;
use tabletide_common::descriptor::{SlotsInfo, is_not};
use tabletide_connector::Usage;

use crate::path::{Pattern, Template};
use crate::settings::{DestinationSettings, SourceSettings};

/// The Python classes of one system.
pub(crate) struct Classes {
    pub(crate) source: &'static str,
    pub(crate) destination: &'static str,
}

impl Classes {
    pub(crate) fn check_source(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        if class != self.source {
            return Err(is_not(class, "a publisher's source"));
        }
        SourceSettings::parse(settings).map(SourceSettings::describe)
    }

    pub(crate) fn check_destination(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        if class != self.destination {
            return Err(is_not(class, "a destination"));
        }
        DestinationSettings::parse(settings).map(DestinationSettings::describe)
    }

    /// The paths that `tdk connection check` reads, each with whether it has to exist.
    pub(crate) fn paths_read(&self, usages: &[Usage]) -> Vec<(Pattern, bool)> {
        let sources = usages.iter().filter(|usage| usage.class == self.source);
        let mut paths = Vec::new();
        for settings in sources.flat_map(|usage| SourceSettings::parse(&usage.settings)) {
            let must_exist = settings.since.is_none();
            paths.extend(settings.patterns.into_iter().map(|pattern| (pattern, must_exist)));
        }
        paths
    }

    /// The paths that it tries to write. Before any subscriber is registered, a made-up one.
    pub(crate) fn paths_written(&self, usages: &[Usage], typed_for: &str) -> Vec<Template> {
        match Usage::to_check(usages, self.destination, typed_for) {
            None => Vec::new(),
            Some(all) if all.is_empty() => Template::parse("any-file").into_iter().collect(),
            Some(all) => (all.iter().flat_map(DestinationSettings::parse))
                .flat_map(|settings| settings.templates)
                .collect(),
        }
    }
}
