//! How enums and times are spelled for people and in `--json`: `rejected`, not `TASK_STATE_REJECTED`.

use crate::v1::{AuditResult, GateStatus, Layer, Severity, TaskState};
use serde::{Serialize, Serializer};

macro_rules! spelled {
    ($function:ident, $kind:ty, $prefix:literal, $case:ident) => {
        impl $kind {
            /// `None` when it is unspecified.
            pub fn word(self) -> Option<String> {
                (self != Self::Unspecified)
                    .then(|| self.as_str_name().trim_start_matches($prefix).$case())
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&self.word().unwrap_or_default())
            }
        }

        pub fn $function<S: Serializer>(value: &i32, serializer: S) -> Result<S::Ok, S::Error> {
            <$kind>::try_from(*value).unwrap_or_default().word().serialize(serializer)
        }
    };
}

spelled!(state, TaskState, "TASK_STATE_", to_lowercase);
spelled!(status, GateStatus, "GATE_STATUS_", to_lowercase);
spelled!(severity, Severity, "SEVERITY_", to_lowercase);
spelled!(audit, AuditResult, "AUDIT_RESULT_", to_lowercase);
spelled!(layer, Layer, "LAYER_", to_uppercase);

pub fn layers<S: Serializer>(values: &[i32], serializer: S) -> Result<S::Ok, S::Error> {
    serializer
        .collect_seq(values.iter().map(|value| Layer::try_from(*value).unwrap_or_default().word()))
}

pub fn time<S: Serializer>(
    value: &Option<prost_types::Timestamp>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    value.map(|time| time.to_string()).serialize(serializer)
}

pub fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
