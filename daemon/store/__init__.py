"""What is kept on disk: the write-ahead log, snapshots and the outbox."""
