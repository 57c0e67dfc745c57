//! PostgreSQL's dialect for sqlparser, with our additions, and corrected where sqlparser departs from PostgreSQL.
//!
//! sqlparser tries one reading and backs up for another. The dialect watches it do so, in order to bound
//! that work, and to blame the furthest token reached rather than one in the last reading tried.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, ObjectName,
    UnaryOperator,
};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Word};

use super::operator;
use super::reserved::is_reserved;
use super::tokens::{is_name, keyword_of};

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

type Parsed = Result<Expr, ParserError>;

#[derive(Debug, Default)]
pub struct Lakewire {
    /// How many more operands may be read, counting those that are read again.
    budget: Cell<usize>,
    furthest: Cell<usize>,
}

impl Lakewire {
    pub fn for_tokens(count: usize) -> Self {
        Self { budget: Cell::new(200_000 + 8 * count), furthest: Cell::new(0) }
    }

    /// The index of the furthest token that an expression has reached.
    pub fn furthest(&self) -> usize {
        self.furthest.get()
    }

    fn reach(&self, parser: &Parser) {
        self.furthest.set(self.furthest.get().max(parser.index()));
    }
}

macro_rules! enable {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for Lakewire {
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    // PostgreSQL's. Left out are user-defined operators, with which sqlparser takes `>-` in `a>-1` for one,
    // and expressions as the names of arguments, with which it reads nested calls in exponential time.
    enable!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_empty_projections,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_interval_options,
        supports_nested_comments,
        supports_notnull_operator,
        supports_numeric_literal_underscores,
        supports_string_escape_constant,
        supports_unicode_string_literal,
    );

    // Ours.
    enable!(
        supports_select_wildcard_exclude,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_table_versioning,
        supports_window_function_null_treatment_arg,
    );

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        POSTGRES.is_delimited_identifier_start(c)
    }

    fn is_identifier_start(&self, c: char) -> bool {
        POSTGRES.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        POSTGRES.is_identifier_part(c)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(
            keyword,
            Keyword::ARRAY | Keyword::CASE | Keyword::CAST | Keyword::EXISTS | Keyword::NOT | Keyword::TRY_CAST
        )
    }

    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !RESERVED_FOR_COLUMN_ALIAS.contains(keyword)
            && !matches!(keyword, Keyword::FOR | Keyword::ON | Keyword::QUALIFY | Keyword::WINDOW)
    }

    fn is_table_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        !RESERVED_FOR_TABLE_ALIAS.contains(keyword) && is_name(&parser.get_current_token().token)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        self.reach(parser);
        // Not an operator, as in `DEFAULT 0 NOT NULL`.
        if parser.peek_keyword(Keyword::NOT) && keyword_of(&parser.peek_nth_token_ref(1).token) == Keyword::NULL {
            return Some(Ok(self.prec_unknown()));
        }
        if operator::is_next(parser) {
            return Some(Ok(self.prec_value(Precedence::PgOther)));
        }
        POSTGRES.get_next_precedence(parser)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        self.reach(parser);
        let Some(budget) = self.budget.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.budget.set(budget);

        let first = parser.peek_token_ref();
        match &first.token {
            // A short cut: sqlparser would first try each literal as a type's name.
            Token::Number(..) | Token::SingleQuotedString(_) => Some(parser.parse_value().map(Expr::Value)),
            // `-2 ^ 2` is 4.
            Token::Minus => {
                parser.advance_token();
                let operand = parser.parse_subexpr(self.prec_value(Precedence::AtTz));
                Some(operand.map(|operand| Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(operand) }))
            }
            Token::LParen if opens_set_operation(parser) => Some(parser.parse_query().map(Expr::Subquery)),
            Token::Mul if opens_unpivot_list(parser) => Some(parse_other_columns(parser)),
            Token::Word(word) => {
                let name = match role_of(word, parser) {
                    Role::Other => return None,
                    Role::Misplaced => return Some(parser.expected_ref("an expression", first)),
                    Role::Column => Expr::Identifier(word.to_ident(first.span)),
                    Role::BareFunction => call(word.to_ident(first.span), FunctionArguments::None),
                };
                parser.advance_token();
                Some(Ok(name))
            }
            _ => None,
        }
    }

    /// sqlparser would read `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
        if operator::is_next(parser) {
            return Some(operator::parse(parser, left, precedence));
        }
        let build: fn(Box<Expr>, Box<Expr>) -> Expr =
            if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
                Expr::IsDistinctFrom
            } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
                Expr::IsNotDistinctFrom
            } else {
                return None;
            };
        Some(parser.parse_subexpr(precedence).map(|right| build(Box::new(left.clone()), Box::new(right))))
    }
}

/// Whether the parser is at the second parenthesis of `((SELECT ...) UNION ...)`, which sqlparser reads as a value.
fn opens_set_operation(parser: &Parser) -> bool {
    let tokens =
        || (parser.index()..).map(|index| &parser.token_at(index).token).take_while(|token| **token != Token::EOF);
    let first_word = tokens().find(|token| **token != Token::LParen).map(keyword_of);
    if parser.get_current_token().token != Token::LParen
        || !matches!(first_word, Some(Keyword::SELECT | Keyword::WITH | Keyword::VALUES))
    {
        return false;
    }
    let mut depth = 0;
    let mut after = tokens().skip_while(|token| {
        depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
        depth > 0
    });
    matches!(after.nth(1).map(keyword_of), Some(Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT))
}

/// How Spark spells names and strings, for the tokenizer alone. sqlparser's own Spark dialect has no escapes.
#[derive(Debug)]
pub struct Spark;

impl Dialect for Spark {
    enable!(supports_string_literal_backslash_escape, ignores_wildcard_escapes);

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        POSTGRES.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        POSTGRES.is_identifier_part(c)
    }
}

/// What a word is at the start of an expression, where sqlparser would get that wrong.
enum Role {
    Column,
    BareFunction,
    Misplaced,
    Other,
}

fn role_of(word: &Word, parser: &Parser) -> Role {
    use Keyword::*;
    let next = &parser.peek_nth_token_ref(1).token;
    let is_field = parser.index() > 0 && parser.get_current_token().token == Token::Period;
    let is = |text: &str| word.value.eq_ignore_ascii_case(text);
    match (word.keyword, next) {
        _ if word.quote_style.is_some() || is_field => Role::Other,
        (ARRAY | CASE | CAST | DEFAULT | FALSE | NOT | NULL | TRUE, _) => Role::Other,
        (CURRENT_DATE | CURRENT_TIME | CURRENT_TIMESTAMP | LOCALTIME | LOCALTIMESTAMP, _) => Role::Other,
        (CURRENT_CATALOG | CURRENT_USER | SESSION_USER | USER, _) => Role::Other,
        (ALL | ANY | LEFT | RIGHT | SOME, Token::LParen) => Role::Other,
        (_, Token::LParen) if is("current_schema") => Role::Other,
        _ if is("current_schema") || is("current_role") => Role::BareFunction,
        _ if is_reserved(&word.value) => Role::Misplaced,
        (INTERVAL, Token::SingleQuotedString(_) | Token::Number(..) | Token::Placeholder(_)) => Role::Other,
        (INTERVAL, _) => Role::Column,
        // `date "Day"` is a column and its alias, not a literal.
        (_, Token::Word(alias)) if alias.quote_style.is_some() => Role::Column,
        _ => Role::Other,
    }
}

/// Whether the parser has just read `FOR name IN (`.
fn opens_unpivot_list(parser: &Parser) -> bool {
    parser.index().checked_sub(4).is_some_and(|start| {
        keyword_of(&parser.token_at(start).token) == Keyword::FOR
            && keyword_of(&parser.token_at(start + 2).token) == Keyword::IN
    })
}

/// Reads `* [EXCLUDE (a, b)]` as the call `*(a, b)`.
fn parse_other_columns(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let mut excluded = Vec::new();
    if parser.parse_keyword(Keyword::EXCLUDE) {
        if parser.consume_token(&Token::LParen) {
            excluded = parser.parse_comma_separated(|parser| parser.parse_identifier())?;
            parser.expect_token(&Token::RParen)?;
        } else {
            excluded.push(parser.parse_identifier()?);
        }
    }
    if parser.peek_token_ref().token != Token::RParen {
        return parser.expected_ref(")", parser.peek_token_ref());
    }
    let argument = |name| FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(name)));
    let args = excluded.into_iter().map(argument).collect();
    let list = FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    Ok(call(Ident::new("*"), FunctionArguments::List(list)))
}

fn call(name: Ident, args: FunctionArguments) -> Expr {
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
