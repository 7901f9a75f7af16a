//! Durations and sizes as people write them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// A duration with its unit, such as "90s" or "10m".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Timeout(Duration);

impl Timeout {
    /// The limit of a command for which the contract sets none.
    pub const DEFAULT: Self = Self::from_secs(600);
    const LONGEST: Duration = Duration::from_secs(24 * 3600);

    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn duration(self) -> Duration {
        self.0
    }
}

impl TryFrom<String> for Timeout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Lower case, because humantime would read "10M" as ten months.
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(duration) if !duration.is_zero() && duration <= Self::LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("the timeout `{text}` must be more than zero and at most 24h")),
            Err(_) => Err(format!("`{text}` is not a number with a unit of time (ms, s, m or h)")),
        }
    }
}

impl From<Timeout> for String {
    fn from(timeout: Timeout) -> Self {
        timeout.to_string()
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}

/// A number of bytes with its unit, such as "512MiB" or "4GB".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Size(pub u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if size >= bytesize::ByteSize::mib(1) => Ok(Self(size.as_u64())),
            _ => Err(format!(
                "`{text}` is not a size of at least 1MiB, with a unit such as MiB or GiB"
            )),
        }
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        format!("{}B", size.0)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(formatter)
    }
}
