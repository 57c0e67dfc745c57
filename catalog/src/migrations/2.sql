-- The address of the cloud folder that holds the tables. NULL means beside the catalog.
ALTER TABLE warehouse ADD COLUMN storage TEXT;
