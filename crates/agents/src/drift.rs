use crate::agent::Agent;
use crate::settings::Settings;
use crate::turn;
use crate::watch::Watch;
use gate_client::contract_file::read_contract;
use gate_contract::DEFAULT_CONTRACT;

/// What has been done to the contract and the hook since they were installed.
pub fn drift(agent: Agent, watch: &Watch) -> Vec<String> {
    let again = format!("`gate hook install {}`", agent.name());
    let on_disk = read_contract(&watch.workspace.join(DEFAULT_CONTRACT)).unwrap_or_default();
    let contract = (turn::digest_of(&on_disk) != turn::digest_of(&watch.contract))
        .then(|| format!("gate: {DEFAULT_CONTRACT} has changed, and the earlier one still holds. If you want the change, run {again}."));
    let hook = match Settings::read(agent, &watch.workspace) {
        Ok(settings) if settings.disables_hooks() => Some(format!(
            "gate: the settings in .{} turn all hooks off, so work will NOT be verified.",
            agent.name()
        )),
        Ok(settings) if settings.is_installed() => None,
        _ => Some(format!(
            "gate: the hook in {} has been changed or removed. {again} puts it back.",
            agent.settings_file()
        )),
    };
    contract.into_iter().chain(hook).collect()
}
