//! Reads a contract's file.

use crate::error::{ClientError, ClientResult};
use crate::paths::as_text;
use std::fs;
use std::io::Read;
use std::path::Path;

/// A contract's text and its absolute path. The runner would find any slip in it too, but that shouldn't start one.
pub fn load_contract(file: &Path) -> ClientResult<(String, String)> {
    let text = read_contract(file)?;
    gate_languages::all()
        .parse_contract(&file.to_string_lossy(), &text)
        .map_err(ClientError::usage)?;
    Ok((text, as_text(std::path::absolute(file)?)?))
}

/// The text of a contract file.
pub fn read_contract(file: &Path) -> ClientResult<String> {
    let mut bytes = Vec::new();
    let read = fs::File::open(file).and_then(|opened| {
        opened.take(gate_contract::MAX_CONTRACT_BYTES as u64 + 1).read_to_end(&mut bytes)
    });
    if bytes.len() > gate_contract::MAX_CONTRACT_BYTES {
        return Err(ClientError::usage(format!(
            "the contract {} is larger than the limit of 1 MiB. Use globs in place of long lists",
            file.display()
        )));
    }
    read.map_err(|error| {
        ClientError::usage(format!(
            "can't read the contract {}: {error}. `gate init` writes one, or name it with --contract",
            file.display()
        ))
    })?;
    decode_contract(&file.to_string_lossy(), bytes)
}

pub fn decode_contract(name: &str, bytes: Vec<u8>) -> ClientResult<String> {
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count();
        ClientError::usage(format!("{name}:{line}: the contract is not UTF-8. Save it as UTF-8"))
    })
}
