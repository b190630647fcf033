
-- The throttle's probe locks this row. That commits through the WAL like a write, but leaves no
-- dead row and shows in no change stream.
CREATE TABLE ballast.probe (only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row));
INSERT INTO ballast.probe DEFAULT VALUES;
