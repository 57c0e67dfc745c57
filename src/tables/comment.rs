//! COMMENT ON.

use lakewire_catalog::Schema;

use super::Tables;
use crate::error::Result;
use crate::query::names;
use crate::sql::CommentTarget;

impl Tables<'_> {
    pub async fn comment(&mut self, on: &CommentTarget, comment: Option<String>) -> Result<()> {
        let relation = |name| names::relation(self.catalog(), &self.environment.search_path, name);
        match on {
            CommentTarget::Schema(name) => {
                let schema = Schema::clone(names::schema(self.catalog(), name)?);
                self.transaction.put(Schema { comment, ..schema });
            }
            CommentTarget::Relation(kind, name) => {
                let relation = relation(name)?;
                self.check_kind(&relation, *kind)?;
                self.change_relation(relation.id, |relation| relation.comment = comment);
            }
            CommentTarget::Column(name, column) => {
                let relation = relation(name)?;
                let mut columns = self.column_names(relation.id).await?;
                let column = columns.swap_remove(names::column(column, columns.iter().map(String::as_str))?);
                self.change_relation(relation.id, |relation| {
                    relation.column_comments.remove(&column);
                    relation.column_comments.extend(comment.map(|comment| (column, comment)));
                });
            }
        }
        Ok(())
    }
}
