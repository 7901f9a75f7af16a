use gate_api::v1::Verdict;
use gate_client::submit::Progress;

/// How the program that runs a hook shows things, so that an agent reads the same verdict as a person.
pub trait Presenter {
    /// The progress is shown until it is dropped.
    fn start_progress(&self, activity: &str) -> Box<dyn Progress>;
    /// Without colours.
    fn verdict_text(&self, verdict: &Verdict) -> String;
}
