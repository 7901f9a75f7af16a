use gate_contract::{Contract, ContractError, ReservedVariables};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;

const SAMPLES: [&str; 2] = [
    "description = 'é'\n[artifacts]\npaths = ['a.py']\nmin_lines = { 'a.py' = 2 }\n[tests]\npaths = [\"tests\"]\ntimeout = '5m'\n",
    "{\"description\": \"é\",\n \"artifacts\": {\"paths\": [\"a.py\"]},\n \"retries\": {\"L1\": 2}}\n",
];

fn try_parse(name: &str, text: &str) -> Result<Contract, ContractError> {
    Contract::parse(name, text, &ReservedVariables::new(&[], &[]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Default::default() })]

    #[test]
    fn every_spelling_of_a_contract_means_the_same(description in "\\PC{0,30}", path in "[a-z]{1,8}/[a-zé]{1,8}", retries in 0..10_u32) {
        let toml = format!("description = {}\n[artifacts]\npaths = ['{path}']\n[retries]\nL1 = {retries}\n", json!(description));
        let json = format!("{:#}", json!({"retries": {"L1": retries}, "artifacts": {"paths": [path]}, "description": description}));
        let digest = try_parse("file", &toml).unwrap().digest();
        for text in [toml, json] {
            for text in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text] {
                assert_eq!(try_parse("file", &text).unwrap().digest(), digest);
            }
        }
        assert_ne!(try_parse("file", &format!("artifacts.paths = ['{path}x']")).unwrap().digest(), digest);
    }

    #[test]
    fn a_damaged_contract_is_refused_by_name_or_survives_being_stored(sample: Index, place: Index, removed in 0..4_usize, added in "[\\]\\[{}\"'=:,.\n\r a0é-]{0,3}") {
        let mut letters: Vec<char> = sample.get(&SAMPLES).chars().collect();
        let start = place.index(letters.len() - removed);
        letters.splice(start..start + removed, added.chars());
        match try_parse("the-file", &String::from_iter(letters)) {
            Err(error) => assert!(error.to_string().contains("the-file"), "{error}"),
            Ok(contract) => {
                let stored: Contract = serde_json::from_str(&serde_json::to_string(&contract).unwrap()).unwrap();
                assert_eq!(stored.digest(), contract.digest());
                assert_eq!(try_parse("written", &contract.to_toml()).unwrap().digest(), contract.digest());
            }
        }
    }
}
