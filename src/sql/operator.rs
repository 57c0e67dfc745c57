//! `OPERATOR(pg_catalog.=)`, the spelling of an operator that no search path can change. psql and pg_dump use it.

use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

pub fn is_next(parser: &Parser) -> bool {
    parser.peek_keyword(Keyword::OPERATOR) && parser.peek_nth_token_ref(1).token == Token::LParen
}

/// Reads the operator and its right operand.
pub fn parse(parser: &mut Parser, left: &Expr, precedence: u8) -> Result<Expr, ParserError> {
    parser.expect_keyword_is(Keyword::OPERATOR)?;
    parser.expect_token(&Token::LParen)?;
    if matches!(&parser.peek_token_ref().token, Token::Word(schema) if schema.value.eq_ignore_ascii_case("pg_catalog"))
    {
        parser.advance_token();
        parser.expect_token(&Token::Period)?;
    }
    let Some(op) = operator(&parser.peek_token_ref().token) else {
        return parser.expected_ref("an operator", parser.peek_token_ref());
    };
    parser.advance_token();
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::BinaryOp { left: Box::new(left.clone()), op, right: Box::new(parser.parse_subexpr(precedence)?) })
}

fn operator(token: &Token) -> Option<BinaryOperator> {
    Some(match token {
        Token::Eq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        Token::Plus => BinaryOperator::Plus,
        Token::Minus => BinaryOperator::Minus,
        Token::Mul => BinaryOperator::Multiply,
        Token::Div => BinaryOperator::Divide,
        Token::Mod => BinaryOperator::Modulo,
        Token::StringConcat => BinaryOperator::StringConcat,
        Token::Tilde => BinaryOperator::PGRegexMatch,
        Token::TildeAsterisk => BinaryOperator::PGRegexIMatch,
        Token::ExclamationMarkTilde => BinaryOperator::PGRegexNotMatch,
        Token::ExclamationMarkTildeAsterisk => BinaryOperator::PGRegexNotIMatch,
        Token::DoubleTilde => BinaryOperator::PGLikeMatch,
        Token::DoubleTildeAsterisk => BinaryOperator::PGILikeMatch,
        Token::ExclamationMarkDoubleTilde => BinaryOperator::PGNotLikeMatch,
        Token::ExclamationMarkDoubleTildeAsterisk => BinaryOperator::PGNotILikeMatch,
        _ => return None,
    })
}
