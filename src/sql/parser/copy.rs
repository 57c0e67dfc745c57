//! `COPY` from the client, and to the client or a file, with its options in the old syntax or the new.

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result, SqlState};
use crate::sql::{FileFormat, Statement, parse_query};
use crate::types::copy::{CopyFormat, CopyOptions};

/// Options as written. Their defaults depend on the format, which may come last.
#[derive(Default)]
struct Written {
    /// In lower case.
    format: Option<String>,
    delimiter: Option<String>,
    null: Option<String>,
    header: Option<bool>,
    quote: Option<String>,
    escape: Option<String>,
}

impl Parser<'_> {
    pub(super) fn copy(&mut self) -> Result<Statement> {
        let query = if *self.peek(0) == Token::LParen {
            self.parenthesized(Self::query)?
        } else {
            let start = self.inner.index();
            let table = self.table_name()?;
            let (table_text, start) = (self.text_since(start), self.inner.index());
            let columns = self.optional_list(Self::name)?;
            if self.eat("FROM") {
                self.client("STDIN", "Use \\copy in psql, or INSERT with read_csv or read_parquet.")?;
                let options = self.copy_options()?.resolve()?;
                self.refuse("COPY ...", &["WHERE"])?;
                return Ok(Statement::CopyFrom { table, columns, options });
            }
            let list = self.text_since(start).strip_prefix('(').and_then(|list| list.strip_suffix(')'));
            Box::new(parse_query(&format!("SELECT {} FROM {table_text}", list.unwrap_or("*")))?)
        };
        self.expect("TO")?;
        if !matches!(self.peek(0), Token::Word(_)) {
            let path = self.string()?;
            return Ok(Statement::CopyToFile { query, format: self.copy_options()?.for_file(&path)?, path });
        }
        self.client("STDOUT", "Use \\copy in psql.")?;
        Ok(Statement::CopyTo { query, options: self.copy_options()?.resolve()? })
    }

    fn client(&mut self, stream: &str, hint: &str) -> Result<()> {
        if self.at("PROGRAM") {
            return Err(self.unsupported("COPY with a program on the server").hint(hint));
        }
        if matches!(self.peek(0), Token::SingleQuotedString(_)) {
            return Err(self.unsupported("COPY from a file on the server").hint(hint));
        }
        self.expect(stream)
    }

    fn copy_options(&mut self) -> Result<Written> {
        let mut written = Written::default();
        self.eat("WITH");
        if *self.peek(0) == Token::LParen {
            self.parenthesized_list(|parser| parser.copy_option(&mut written, true))?;
        } else {
            while matches!(self.peek(0), Token::Word(_)) && !self.at("WHERE") {
                self.copy_option(&mut written, false)?;
            }
        }
        Ok(written)
    }

    fn copy_option(&mut self, written: &mut Written, in_list: bool) -> Result<()> {
        self.refuse(
            "the COPY option",
            &["FORCE", "FORCE_QUOTE", "FORCE_NULL", "FORCE_NOT_NULL", "HEADER MATCH", "DEFAULT", "ON_ERROR"],
        )?;
        let position = self.position();
        let option = self.label()?.text;
        let repeated = match option.as_str() {
            "format" if in_list => written.format.replace(self.option_value()?.to_ascii_lowercase()).is_some(),
            "csv" | "binary" if !in_list => written.format.replace(option.clone()).is_some(),
            "header" => written.header.replace(!in_list || self.option_flag("header")?).is_some(),
            "delimiter" => written.delimiter.replace(self.copy_string()?).is_some(),
            "null" => written.null.replace(self.copy_string()?).is_some(),
            "quote" => written.quote.replace(self.copy_string()?).is_some(),
            "escape" => written.escape.replace(self.copy_string()?).is_some(),
            // Rows in a Delta table are always frozen: nothing has to visit them again.
            "freeze" if in_list => self.option_flag("freeze").map(|_| false)?,
            "encoding" => match self.option_value()?.to_ascii_lowercase().as_str() {
                "utf8" | "utf-8" | "unicode" => false,
                other => return Err(Error::unsupported(format!("COPY in the encoding \"{other}\"")).position(position)),
            },
            _ => return Err(Error::syntax(format!("option \"{option}\" not recognized")).position(position)),
        };
        if repeated { Err(Error::syntax("conflicting or redundant options").position(position)) } else { Ok(()) }
    }

    fn copy_string(&mut self) -> Result<String> {
        self.eat("AS");
        self.string()
    }
}

impl Written {
    /// With no FORMAT, the file's name gives it, and CSV then has a header unless told otherwise.
    fn for_file(mut self, path: &str) -> Result<FileFormat> {
        let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        match (self.format.as_deref(), extension.as_deref()) {
            (_, Some("gz" | "zst")) => Err(Error::unsupported("COPY to a compressed file").hint("Write Parquet.")),
            (Some("parquet"), _) | (None, Some("parquet")) => {
                let has_text_option = [self.delimiter, self.null, self.quote, self.escape].iter().any(Option::is_some);
                if has_text_option || self.header.is_some() {
                    return Err(Error::syntax("cannot specify DELIMITER, NULL, HEADER, QUOTE or ESCAPE for Parquet"));
                }
                Ok(FileFormat::Parquet)
            }
            (Some(_), _) => self.resolve().map(FileFormat::Copy),
            (None, Some("csv")) => {
                (self.format, self.header) = (extension, self.header.or(Some(true)));
                self.resolve().map(FileFormat::Copy)
            }
            (None, _) => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "the file's name does not tell its format")
                .hint("End the name in .csv or .parquet, or add (FORMAT csv) or (FORMAT parquet).")),
        }
    }

    fn resolve(self) -> Result<CopyOptions> {
        let mut options = CopyOptions::new(format_named(self.format.as_deref().unwrap_or("text"))?);
        let is_csv = options.format == CopyFormat::Csv;
        if options.format == CopyFormat::Binary
            && (self.delimiter.is_some() || self.null.is_some() || self.header == Some(true))
        {
            return Err(Error::syntax("cannot specify DELIMITER, NULL or HEADER in BINARY mode"));
        }
        if !is_csv && (self.quote.is_some() || self.escape.is_some()) {
            return Err(Error::unsupported("COPY with QUOTE or ESCAPE outside CSV mode"));
        }
        options.header = self.header.unwrap_or(false);
        options.delimiter = one_byte("delimiter", self.delimiter)?.unwrap_or(options.delimiter);
        options.quote = one_byte("quote", self.quote)?.unwrap_or(options.quote);
        options.escape = one_byte("escape", self.escape)?.unwrap_or(options.quote);
        if let Some(null) = self.null {
            options.null = null;
        }

        let delimiter = char::from(options.delimiter);
        let fault = if matches!(delimiter, '\r' | '\n') {
            "COPY delimiter cannot be newline or carriage return".to_owned()
        } else if options.null.contains(['\r', '\n']) {
            "COPY null representation cannot use newline or carriage return".to_owned()
        } else if !is_csv && matches!(delimiter, '\\' | '.' | 'a'..='z' | '0'..='9') {
            format!("COPY delimiter cannot be \"{delimiter}\"")
        } else if is_csv && options.delimiter == options.quote {
            "COPY delimiter and quote must be different".to_owned()
        } else if options.null.contains(delimiter) {
            "COPY delimiter must not appear in the NULL specification".to_owned()
        } else if is_csv && options.null.contains(char::from(options.quote)) {
            "CSV quote character must not appear in the NULL specification".to_owned()
        } else {
            return Ok(options);
        };
        Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, fault))
    }
}

fn format_named(name: &str) -> Result<CopyFormat> {
    match name {
        "text" => Ok(CopyFormat::Text),
        "csv" => Ok(CopyFormat::Csv),
        "binary" => Ok(CopyFormat::Binary),
        "parquet" => Err(Error::unsupported("COPY in Parquet, other than to a file,")),
        _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("COPY format \"{name}\" not recognized"))),
    }
}

fn one_byte(option: &str, value: Option<String>) -> Result<Option<u8>> {
    match value.as_deref().map(str::as_bytes) {
        None => Ok(None),
        Some(&[byte]) => Ok(Some(byte)),
        Some(_) => {
            let message = format!("COPY {option} must be a single one-byte character");
            Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message))
        }
    }
}
