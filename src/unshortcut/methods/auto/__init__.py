"""`auto`, the default method: it audits the table, and treats the cues that cannot be what the label means."""
