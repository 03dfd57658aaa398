-- A run whose request brought its own history sees only the files of its own turn, which include that history's.
ALTER TABLE runs ADD COLUMN has_history INTEGER NOT NULL DEFAULT 0;
