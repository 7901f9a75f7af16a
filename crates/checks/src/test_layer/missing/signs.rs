//! What a failure's text says was not to be had. Programs pass on the system's own words for that, in a few shapes.

use gate_ecosystem::{Languages, SignKind};
use gate_verdict::report::Address;
use regex::Regex;
use std::sync::LazyLock;

#[derive(Debug)]
pub(super) enum Sign {
    /// With the address, where the text has one.
    Connection(Option<Address>),
    /// With its name.
    Other(SignKind, String),
}

const NO_CONNECTION: &str = r"(?i)connection ?refused|ECONNREFUSED|network is unreachable|ENETUNREACH|no route to host|EHOSTUNREACH|failure in name resolution|name or service not known|EAI_AGAIN|\bENOTFOUND|no such host|UnknownHost|failed to lookup address|could not (translate|resolve) host|can't connect to|couldn't connect to|connect call failed|all connection attempts failed|cannot connect to the docker daemon";

/// Each has the host as its first group, and any port as its second. The more telling come first.
const ADDRESSES: &[&str] = &[
    r#"(?:lookup|EAI_AGAIN|ENOTFOUND|resolve host:?|host name|UnknownHostException:) "?([\w-]+(?:\.[\w-]+)*)()"#,
    r#"(?:host='|server at "|connect to |\(')([\w.:-]+)['"]?(?: \([\w.:]+\))?,? (?:port[ =])?(\d{2,5})\b"#,
    r"(localhost|\d+\.\d+\.\d+\.\d+|::1)\]?:(\d{2,5})\b",
    r"(?:://(?:[^/@\s]*@)?|connecting to )([\w.-]+)(?::(\d{2,5}))?",
];

pub(super) fn signs_in(languages: &Languages, text: &str) -> Vec<Sign> {
    static CONNECTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(NO_CONNECTION).unwrap());
    let mut signs = Vec::new();
    if CONNECTION.is_match(text) {
        signs.push(Sign::Connection(address_in(text)));
    }
    for (shape, kind) in languages.shapes_of_failures() {
        for found in shape.captures_iter(text) {
            let name = found.get(2).map_or(found[1].to_owned(), |package| {
                format!("{}.{}", package.as_str(), &found[1])
            });
            // What stands before the system's words may be no path, as in `[Errno 2]` or `ENOENT:`.
            let is_error_code =
                name.ends_with(']') || name.starts_with(['E', '(']) && !name.contains(['/', '.']);
            if !is_error_code && !name.ends_with("Error") {
                signs.push(Sign::Other(*kind, name));
            }
        }
    }
    // The more telling come first.
    signs.sort_by_key(|sign| match sign {
        Sign::Connection(_) => 0,
        Sign::Other(SignKind::Module(_), _) => 1,
        Sign::Other(SignKind::Program, _) => 2,
        Sign::Other(SignKind::File, _) => 3,
    });
    signs
}

fn address_in(text: &str) -> Option<Address> {
    static COMPILED: LazyLock<Vec<Regex>> =
        LazyLock::new(|| ADDRESSES.iter().map(|shape| Regex::new(shape).unwrap()).collect());
    let found = COMPILED
        .iter()
        .flat_map(|shape| shape.captures_iter(text))
        .find(|found| &found[1] != "address")?;
    Some(Address {
        host: found[1].to_owned(),
        port: found.get(2).and_then(|port| port.as_str().parse().ok()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use Seen::*;

    #[derive(Debug, PartialEq)]
    enum Seen {
        Connection(Option<Address>),
        Module(String),
        Program(String),
        File(String),
    }

    fn first_sign(text: &str) -> Option<Seen> {
        Some(match signs_in(gate_languages::all(), text).into_iter().next()? {
            Sign::Connection(address) => Connection(address),
            Sign::Other(SignKind::Module(_), name) => Module(name),
            Sign::Other(SignKind::Program, name) => Program(name),
            Sign::Other(SignKind::File, path) => File(path),
        })
    }

    #[test]
    fn the_first_sign_names_what_real_tools_missed() {
        let at = |host: &str, port| Connection(Some(Address { host: host.to_owned(), port }));
        for (text, expected) in [
            ("ConnectionRefusedError: [Errno 111] Connection refused", Connection(None)),
            (
                "Error 111 connecting to localhost:6379. Connection refused.",
                at("localhost", Some(6379)),
            ),
            (
                r#"connection to server at "localhost" (127.0.0.1), port 5432 failed: Connection refused"#,
                at("localhost", Some(5432)),
            ),
            (
                "HTTPSConnectionPool(host='a.test', port=443): Temporary failure in name resolution",
                at("a.test", Some(443)),
            ),
            ("[Errno 111] Connect call failed ('127.0.0.1', 5432)", at("127.0.0.1", Some(5432))),
            ("Error: getaddrinfo EAI_AGAIN db.test", at("db.test", None)),
            ("dial tcp: lookup db on 127.0.0.53:53: connection refused", at("db", None)),
            (
                "curl: (7) Failed to connect to localhost port 8080: Couldn't connect to server",
                at("localhost", Some(8080)),
            ),
            ("sh: 1: psql: not found", Program("psql".into())),
            ("Error: spawnSync ffmpeg ENOENT", Program("ffmpeg".into())),
            ("assert None\n +  where None = <function which at 0x1>('dot')", Program("dot".into())),
            (
                "FileNotFoundError: [Errno 2] No such file or directory: '/srv/a b.csv'",
                File("/srv/a b.csv".into()),
            ),
            ("Error: ENOENT: no such file or directory, open '/srv/a'", File("/srv/a".into())),
            ("open /srv/a: no such file or directory", File("/srv/a".into())),
            (
                "java.io.FileNotFoundException: /srv/a (No such file or directory)",
                File("/srv/a".into()),
            ),
            ("ImportError: libGL.so.1: cannot open shared object file", File("libGL.so.1".into())),
            (
                "ImportError: cannot import name '_fast' from 'shop' (/a/shop/__init__.py)",
                Module("shop._fast".into()),
            ),
            ("Error: Cannot find package 'pg' imported from /a/b.js", Module("pg".into())),
        ] {
            assert_eq!(first_sign(text), Some(expected), "{text}");
        }
        for text in [
            "assert 5 == 6",
            "KeyError: 'price'",
            "expected 200, got 404 Not Found",
            "a_test.go:9: get user: not found",
        ] {
            assert_eq!(first_sign(text), None, "{text}");
        }
    }
}
