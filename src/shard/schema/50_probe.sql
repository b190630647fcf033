-- Locking one of these rows commits through the WAL like a write, but leaves no dead row and shows
-- in no change stream.
CREATE TABLE ballast.probe (purpose text PRIMARY KEY);
INSERT INTO ballast.probe VALUES ('latency'), ('flush');
