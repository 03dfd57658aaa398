//! What prompts show of each file. A preview is deleted with its file.

use crate::{
    domain::FileId,
    store::{
        Store,
        db::{Result, each, row, sql},
    },
};

impl Store {
    pub async fn previews(&self, files: impl Iterator<Item = FileId>) -> Result<Vec<(FileId, String)>> {
        let find = each("SELECT file, body FROM file_previews WHERE file IN ({rows})", files.map(|id| row![id]));
        find.all(&mut self.read().await?).await
    }

    /// Does nothing if the file has been erased meanwhile.
    pub async fn save_preview(&self, file: FileId, body: &str) -> Result<()> {
        let insert =
            "INSERT INTO file_previews (file, body) SELECT id, $2 FROM files WHERE id = $1 ON CONFLICT DO NOTHING";
        self.write::<(i64,)>(sql(insert).bind(file).bind(body)).await.map(drop)
    }
}
