//! The account that commands run under.

use std::path::Path;

/// The list of accounts. It is all that a command can look one up in.
pub const ACCOUNTS_FILE: &str = "/etc/passwd";
const USUAL_NAME: &str = "gate";

pub struct Account {
    pub name: String,
    /// [`ACCOUNTS_FILE`] with this account, if the machine's lacks it, as it does one from a directory service.
    pub completed_list: Option<String>,
}

impl Account {
    pub fn current(home: &Path) -> Self {
        let list = std::fs::read(ACCOUNTS_FILE).unwrap_or_default();
        let ids = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        Self::find(&String::from_utf8_lossy(&list), ids, std::env::var("USER").ok(), home)
    }

    fn find(list: &str, (uid, gid): (u32, u32), login: Option<String>, home: &Path) -> Self {
        let accounts = list.lines().filter_map(|line| {
            let mut fields = line.split(':');
            Some((fields.next()?, fields.nth(1)?.parse::<u32>().ok()?))
        });
        if let Some((name, _)) = accounts.clone().find(|(_, id)| *id == uid) {
            return Self { name: name.to_owned(), completed_list: None };
        }
        let fits_a_field = |text: &str| !text.is_empty() && !text.contains([':', '\n']);
        let is_free = |name: &str| accounts.clone().all(|(taken, _)| taken != name);
        let name = login.filter(|name| fits_a_field(name) && is_free(name));
        let name = name.unwrap_or_else(|| USUAL_NAME.to_owned());
        let home = home.to_str().filter(|home| fits_a_field(home)).unwrap_or("/");
        let completed = format!("{}\n{name}:x:{uid}:{gid}::{home}:/bin/sh\n", list.trim_end());
        Self { name, completed_list: (!list.is_empty()).then_some(completed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_that_the_list_lacks_is_added_under_a_free_name() {
        let list = "root:x:0:0::/root:/bin/sh\nann:x:7:7::/home/ann:/bin/sh\n";
        let find = |uid, login: &str| {
            let account = Account::find(list, (uid, 9), Some(login.into()), "/home/bo".as_ref());
            (account.name, account.completed_list)
        };
        assert_eq!(find(7, "other"), ("ann".to_owned(), None));
        assert_eq!(find(8, "bo").1.unwrap(), format!("{list}bo:x:8:9::/home/bo:/bin/sh\n"));
        assert_eq!([find(8, "root").0, find(8, "a:b").0], ["gate", "gate"]);
    }
}
