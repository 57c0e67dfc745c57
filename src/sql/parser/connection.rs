//! `CREATE CONNECTION` and `DROP CONNECTION`.

use std::collections::BTreeMap;

use lakewire_catalog::Setting;
use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::sql::Statement;

impl Parser<'_> {
    pub(super) fn create_connection(&mut self, or_replace: bool) -> Result<Statement> {
        self.refuse("CREATE CONNECTION", &["IF NOT EXISTS"])?;
        let name = self.name()?;
        self.expect("FOR")?;
        let url = self.string()?;
        let written = self.after("WITH", |parser| parser.parenthesized_list(Self::connection_option))?;
        let mut options = BTreeMap::new();
        for (option, setting) in written.unwrap_or_default() {
            if options.insert(option.clone(), setting).is_some() {
                return Err(Error::syntax(format!("option \"{option}\" specified more than once")));
            }
        }
        Ok(Statement::CreateConnection { name, url, options, or_replace })
    }

    pub(super) fn drop_connection(&mut self) -> Result<Statement> {
        let if_exists = self.eat("IF EXISTS");
        Ok(Statement::DropConnection { names: self.list(Self::name)?, if_exists })
    }

    fn connection_option(&mut self) -> Result<(String, Setting)> {
        let option = if matches!(self.peek(0), Token::Word(_)) { self.label()?.text } else { self.string()? };
        self.expect_token(&Token::Eq)?;
        Ok((option, self.connection_setting()?))
    }

    pub(super) fn connection_setting(&mut self) -> Result<Setting> {
        if self.eat("ENV") {
            return self.parenthesized(Self::string).map(Setting::Environment);
        }
        // Any other word would be folded to lower case, which a password does not survive.
        let is_bare = matches!(self.peek(0), Token::Number(..)) || self.at_any(&["TRUE", "FALSE"]).is_some();
        Ok(Setting::Text(if is_bare { self.option_value()? } else { self.string()? }))
    }
}
