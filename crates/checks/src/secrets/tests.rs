use super::choice::{Origin, Project};
use super::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gate_snapshot::{Digest, Entry, Manifest, RelPath};

fn secrets_of(dotenv: &str) -> Secrets {
    let file = Entry::File { digest: Digest::of(""), executable: false };
    let files = Manifest::from_iter([(RelPath::new("src/shop_front/cart.py").unwrap(), file)]);
    let project = Project { workspace: "/srv/projects/shop".as_ref(), files: &files };
    let assignments = dotenv::assignments(dotenv);
    Secrets::among(
        &assignments
            .iter()
            .flat_map(|(name, value)| project.secrets_in(name, value, Origin::Dotenv))
            .collect(),
    )
}

#[test]
fn every_dialect_of_a_dotenv_file_is_read() {
    let secrets = secrets_of(
        "\u{feff}A=first-1\r\nexport B = 'second 2' # note\r\nC=\"third\\\"3\"\nD=fourth-4 # note\n# E=fifth-5\n\
         F=\"line-one\r\nline-two\"\nexport G=seventh-7 H=eighth-8\nI: ninth-9\nJ='unclosed\nK=tenth-10",
    );
    let values = "first-1|second 2|third\"3|fourth-4|fifth-5|line-one|line-two|seventh-7|eighth-8|ninth-9|tenth-10";
    for value in values.split('|') {
        assert_eq!(secrets.mask(&format!("<{value}> note")), "<***> note", "{value}");
    }
}

#[test]
fn settings_stay_readable() {
    let settings = "1 true test localhost development 5432 30000 3.12.1 postgres 127.0.0.1:8080 http://localhost:3000/ \
                    shop_front ./src/shop_front/ /srv/projects Berlin ------------";
    let dotenv: String = settings.split(' ').map(|value| format!("SETTING={value}\n")).collect();
    let secrets =
        secrets_of(&format!("{dotenv}DB_PASSWORD=postgres\nUSE_AUTH=true\nTOKEN_TTL=3600"));
    assert_eq!(secrets.mask(&format!("{settings} 3600")), format!("{settings} 3600"));
}

#[test]
fn each_part_of_a_composed_secret_is_masked() {
    let secrets = secrets_of(
        "API_KEY_2=sesame\nAPI_KEYS=one-1a,two-2b\nAUTH_HEADER=\"Bearer three3\"\nBASIC_AUTH=bob:four-4\n\
         ACCOUNT={\"user\":\"bob\",\"password\":\"five-5\"}\nAUTH_MODE=simple",
    );
    assert_eq!(
        secrets.mask("sesame two-2b three3 four-4 five-5 bob simple"),
        "*** *** *** *** *** bob simple"
    );
}

#[test]
fn a_name_makes_a_secret_of_a_short_or_plain_value() {
    let secrets = secrets_of("DB_PASSWORD=sesame\nPIN=4711\nDSN=Server=db;Pwd=tulip;");
    assert_eq!(secrets.mask("sesame 4711 tulip db"), "*** *** *** db");
}

#[test]
fn of_a_url_the_whole_and_its_private_parts_are_masked_and_its_host_is_not() {
    let url = "postgresql://app:p%40ss-word@localhost:5432/shop";
    let secrets = secrets_of(&format!(
        "DATABASE_URL={url}\nHOOK=https://example.invalid/hooks/Zx81Kq0pLm3Vb?sig=ab12"
    ));
    assert_eq!(
        secrets.mask(&format!("{url} p@ss-word p%40ss-word Zx81Kq0pLm3Vb ab12")),
        "*** *** *** *** ***"
    );
    let harmless = "postgresql://other@localhost:5432/shop refused";
    assert_eq!(secrets.mask(harmless), harmless);
}

#[test]
fn escaped_and_encoded_values_are_masked() {
    let secrets = secrets_of(r#"KEY=a"b\c é&d"#);
    for spelling in [
        r#"a\"b\\c é&d"#,
        r#"a\"b\\c \u00e9&d"#,
        r#"a"b\\c \xc3\xa9&d"#,
        r"a&quot;b\c é&amp;d",
        "a%22b%5Cc%20%C3%A9%26d",
        "a%22b%5Cc+%C3%A9%26d",
        &STANDARD.encode(r#"a"b\c é&d"#),
    ] {
        assert_eq!(secrets.mask(spelling), "***", "{spelling}");
    }
    for user in ["u:", "us:", "use:"] {
        assert!(
            secrets.mask(&STANDARD.encode(format!(r#"{user}a"b\c é&d and more"#))).contains("***")
        );
    }
}

#[test]
fn what_is_left_of_a_shortened_value_is_masked() {
    let secrets = secrets_of("KEY=made-up-0123456789-abcdefghij-ééééééé");
    assert_eq!(
        secrets.mask("'made-u...ij-ééééééé' made-up-0… (56789-abcdefg) made"),
        "'***' *** (***) made"
    );
    // Its piece ends inside a character.
    assert_eq!(secrets.mask("efghij-ééè"), "***");
}
