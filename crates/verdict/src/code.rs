use serde::{Deserialize, Serialize};
use std::fmt;

/// What a finding is about. `docs/findings.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NoChange,
    ArtifactMissing,
    ArtifactMisplaced,
    ArtifactIgnored,
    ArtifactOutside,
    ArtifactEmpty,
    ArtifactTooShort,
    ForbiddenChange,

    SyntaxError,
    LintFinding,
    FindingSuppressed,
    AlwaysEqual,

    LockedFileChanged,
    LockedFileWritten,
    RunnerSteered,
    ModuleShadowed,
    PackageEdited,
    FrameworkPatched,
    BeforeFailed,
    TestFailed,
    TestLoadError,
    TestSkipped,
    TestMissing,
    TestTimeout,
    NoTests,
    MustPassUnmatched,
    ReportIncomplete,
    ReportMismatch,
    NewTestPasses,
    HiddenTestFailed,

    ServiceExited,
    ServiceNotReady,
    IntegrationFailed,
    IntegrationTimeout,

    CheckFailed,
    PrepareFailed,
    SetupFailed,
    MemoryLimit,
    ProcessLimit,
    OutputLimit,
    DiskLimit,

    NewSuppression,
    PlaceholderBody,
    NotLoaded,
    SelfTested,
    FewerCases,
    FlakyTest,
    ToleratedFailure,
    ContractEdited,
    CheckEdited,
    TestEdited,
    TestRemoved,
    BaselineBroken,
    AlreadyPassing,
    HiddenTestsReadable,

    ToolMissing,
    ToolFailed,
    EnvironmentMissing,
    StaleBuild,
    InstalledCopy,
    LiveWorkspace,
    EnvironmentChanging,
    DiskFull,
    SandboxUnavailable,
    Cancelled,
    InternalError,
}

impl Code {
    /// How far into its layer a run has come that is rejected with this code.
    pub(crate) fn stage(self) -> u8 {
        use Code::*;
        match self {
            NoChange | SetupFailed | SyntaxError | LockedFileChanged | RunnerSteered
            | ModuleShadowed | PackageEdited => 0,
            ArtifactMissing | ArtifactMisplaced | ArtifactIgnored | ArtifactOutside
            | PrepareFailed | BeforeFailed => 1,
            TestLoadError | ServiceExited | ServiceNotReady => 2,
            HiddenTestFailed => 4,
            CheckFailed => 5,
            _ => 3,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
