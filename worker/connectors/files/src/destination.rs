//! What a delivery writes, whatever the system.

use std::path::{Path, PathBuf};

use tabletide_common::{Code, Result};
use tabletide_connector::{Delivery, Parcel, Shipment};

use crate::path::Template;
use crate::settings::DestinationSettings;

/// One slot of one subscriber.
pub(crate) struct Outgoing<'a> {
    pub(crate) shipment: &'a Shipment,
    pub(crate) slot: usize,
    pub(crate) template: Template,
    /// Relative to `base_path`.
    pub(crate) path: String,
    /// `None` if this delivery does not write the slot.
    pub(crate) contents: Option<&'a Path>,
}

pub(crate) fn outgoing(delivery: &Delivery) -> Result<Vec<Outgoing<'_>>> {
    let mut all = Vec::new();
    for shipment in &delivery.shipments {
        let templates = DestinationSettings::parse(&shipment.settings)?.templates;
        if templates.len() != shipment.parcels.len() {
            return Err(Code::Internal.because("a delivery's slots are not its destination's"));
        }
        for (slot, (template, parcel)) in templates.into_iter().zip(&shipment.parcels).enumerate() {
            let contents = match parcel {
                None => None,
                Some(Parcel::File(file)) => Some(file.as_path()),
                Some(Parcel::Rows(_)) => {
                    return Err(Code::Internal.because("rows came where a file was expected"));
                }
            };
            let path = template.fill(delivery.plan, delivery.triggered_on);
            all.push(Outgoing { shipment, slot, template, path, contents });
        }
    }
    Ok(all)
}

/// Refuses two targets of which one would replace the other, or be its folder.
pub(crate) fn check_apart(mut targets: Vec<(PathBuf, &str)>) -> Result<()> {
    // Paths sort by their names, so what is inside a folder comes right after it.
    targets.sort();
    match targets.array_windows().find(|[(first, _), (second, _)]| second.starts_with(first)) {
        None => Ok(()),
        Some([(_, first), (_, second)]) => Err(Code::DestinationRefused
            .because(format!("{first:?} and {second:?} cannot both be written by one plan"))
            .fix("Give each slot of each subscriber a path of its own.")),
    }
}
